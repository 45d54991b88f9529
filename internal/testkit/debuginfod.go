package testkit

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"
)

// Debuginfod starts elfutils' server, and returns its URL once it has found so many debug files in a directory.
// The server listens on every address, so the test must be ConfinedWithLoopback.
func Debuginfod(t *testing.T, directory string, files int) string {
	t.Helper()
	const url = "http://127.0.0.1:8002"
	Start(t, "env", "DEBUGINFOD_URLS=", Need(t, "debuginfod"), "-p", "8002", "-d", ":memory:", "-c", "1", "-F", directory)
	var metrics []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(url + "/metrics"); err == nil {
			metrics, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		if bytes.Contains(metrics, fmt.Appendf(nil, `found_debuginfo_total{source="files"} %d`, files)) {
			return url
		}
	}
	t.Fatalf("debuginfod has not found %d files:\n%s", files, metrics)
	return ""
}
