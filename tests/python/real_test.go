package python_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stackweave/stackweave/internal/testkit"
)

// serveShop returns gunicorn's arguments, and a function that sends it requests until enough are done and then ends it.
func serveShop(t *testing.T, isEnough func(requests int) bool) (args []string, load func()) {
	socket, pidFile := filepath.Join(t.TempDir(), "socket"), filepath.Join(t.TempDir(), "pid")
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", socket)
	}}}
	return []string{"-m", "gunicorn", "--workers=2", "--bind=unix:" + socket, "--pid=" + pidFile, "--pythonpath=testdata", "shop:app"}, func() {
		requests := 0
		testkit.Eventually(t, "the service has answered enough", func() bool {
			if response, err := client.Get("http://shop/cart/1000"); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
					requests++
				}
			}
			return isEnough(requests)
		})
		text, _ := os.ReadFile(pidFile)
		if pid, _ := strconv.Atoi(strings.TrimSpace(string(text))); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
}

func TestFlaskUnderGunicorn(t *testing.T) {
	args, load := serveShop(t, func(requests int) bool { return requests >= 150 })
	requireOwnWord(t, debian(t), load, args...)
}

func TestNumPy(t *testing.T) {
	p := debian(t)
	t.Setenv("OPENBLAS_NUM_THREADS", "1")
	requireOwnWord(t, p, nil, "testdata/numeric.py", "1.2")
	profile, _ := testkit.Record(t, "-F", "997", "--", p.path, "testdata/numeric.py", "1")
	profile.RequireComplete(t, 0.98)
	profile.Matching(`dgesdd`).RequireShare(t, 0.97, `;<module> \(numeric\.py\);step \(numeric\.py\);.*;svd \(linalg\.py\)`+someC+`;dgesdd_`)
}

func TestPip(t *testing.T) {
	requireOwnWord(t, debian(t), nil, "-m", "pip", "--disable-pip-version-check", "--isolated", "inspect")
}
