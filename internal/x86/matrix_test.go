//go:build matrix

package x86

import "testing"

func TestMatrixInstructions(t *testing.T) {
	for _, name := range []string{"openblas-pthread/libopenblas.so.0", "libx264.so.164", "libcrypto.so.3", "libc.so.6"} {
		holdAgainstObjdump(t, libraries+name)
	}
}
