// Each "at:" comment marks a line on which the tests expect code with that chain of functions.
#include <cstdlib>
#include <string>

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

volatile long sink;
long tax(long amount);

namespace shop {
namespace {
struct Coin {
	INLINE void flip(long n) {
		sink = n ^ 77; // at: shop::Till<int>::add;shop::round;shop::(anonymous namespace)::Coin::flip
	}
};
} // namespace

static INLINE void round(long n) {
	Coin().flip(n);
	sink = n * 31; // at: shop::Till<int>::add;shop::round
}

template <typename T> struct Till {
	NOINLINE T add(T n) {
		round(n);
		sink = n + 5; // at: shop::Till<int>::add
		return sink;
	}
};

NOINLINE std::string label(long n) {
	sink = n - 3; // at: shop::label
	return std::string(n, 'x');
}
} // namespace shop

int main(int argc, char **) {
	shop::Till<int> till;
	return till.add(argc) + shop::label(argc).size() + tax(argc) + rand();
}
