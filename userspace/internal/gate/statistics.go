package gate

import "math"

// errorOfRuns returns the standard error of the difference between the means of two groups with one variance.
func errorOfRuns(a, b []float64) float64 {
	n, m := float64(len(a)), float64(len(b))
	return math.Sqrt((squaredDeviations(a) + squaredDeviations(b)) / (n + m - 2) * (1/n + 1/m))
}

func squaredDeviations(values []float64) (squares float64) {
	mean := 0.0
	for _, value := range values {
		mean += value / float64(len(values))
	}
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	return squares
}

// normalQuantile returns what a standard normal variable exceeds with some chance.
func normalQuantile(chance float64) float64 { return math.Sqrt2 * math.Erfcinv(2*chance) }

// studentQuantile returns what Student's t exceeds with some chance, which is below a half.
//
// With t = √n·tan θ, the density of θ is proportional to cosⁿ⁻¹ θ, so this bisects on the integral of that.
func studentQuantile(chance float64, freedom int) float64 {
	low, high, half := 0.0, math.Pi/2, cosineIntegral(math.Pi/2, freedom-1)
	for range 60 {
		if middle := (low + high) / 2; (1-cosineIntegral(middle, freedom-1)/half)/2 > chance {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Sqrt(float64(freedom)) * math.Tan(high)
}

// cosineIntegral integrates a power of the cosine from 0, by the reduction formula.
func cosineIntegral(to float64, power int) float64 {
	sin, cos := math.Sincos(to)
	integral := [2]float64{to, sin}[power%2]
	for k := float64(2 + power%2); k <= float64(power); k += 2 {
		integral = (math.Pow(cos, k-1)*sin + (k-1)*integral) / k
	}
	return integral
}
