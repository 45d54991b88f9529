package code

import (
	"regexp"
	"testing"
)

func TestVectorKernel(t *testing.T) {
	t.Parallel()
	record(t, glibc.build(t, "vectors.c"), "multiplies").requireChain(t, glibc.toMain+within("multiplies", "kernel")).requireSeen(t, "kernel")
}

func TestOpenBLAS(t *testing.T) {
	t.Parallel()
	program := glibc.build(t, "blas.c", "/usr/lib/x86_64-linux-gnu/openblas-pthread/libopenblas.so.0")
	features := readFile(t, "/proc/cpuinfo")
	for core, feature := range map[string]string{"Nehalem": "sse4_2", "Sandybridge": "avx", "Haswell": "avx2", "SkylakeX": "avx512vl"} {
		if !regexp.MustCompile(` ` + feature + `\s`).Match(features) {
			t.Logf("this CPU cannot run the kernels for %s", core)
			continue
		}
		t.Run(core, func(t *testing.T) {
			profile := record(t, "env", "OPENBLAS_NUM_THREADS=1", "OPENBLAS_CORETYPE="+core, program, "multiplies")
			profile.Matching(`_kernel_|\[incomplete`).RequireShare(t, exactShare, `^program;`+glibc.toMain+`;multiplies;[sdz](gemm|trmm|gemv)_;`)
		})
	}
}
