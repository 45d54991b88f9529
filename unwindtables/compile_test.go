package unwindtables

import "testing"

func BenchmarkCompile(b *testing.B) {
	f := openPath(b, library(b, "libLLVM-16.so.1"))
	b.ReportAllocs()
	for b.Loop() {
		b.ReportMetric(float64(len(compile(b, f).Bytes())), "table-bytes")
	}
}
