package names

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/collector"
	"github.com/stackweave/stackweave/userspace/stack"
)

// A recording that does not wait for downloads, as the agent's does not, must not keep its first answers for good.
func TestNamesImproveWhenADownloadEnds(t *testing.T) {
	testkit.NeedRoot(t)
	directory, held := build(t, stripLibrary+publish), make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-held
		http.FileServer(http.Dir(directory)).ServeHTTP(w, r)
	}))
	defer server.Close()
	defer release()
	useServer(t, server.URL)
	command := testkit.Command(t, "sh", "-c", `while "$0"; do :; done`, filepath.Join(directory, "caller"))
	recording, err := collector.Start(collector.Options{Command: command, Frequency: 999})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Wait()
		_ = recording.Close()
	})

	// await returns after an interval in which all frames directly below "exported" have a name, or none has.
	await := func(wantNamed bool) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			samples := map[bool]int64{}
			for _, sample := range recording.Flush().Samples {
				if i := slices.IndexFunc(sample.Stack, func(l *stack.Location) bool { return l.Name(0) == "exported" }); i > 0 {
					samples[len(sample.Stack[i-1].Lines) > 0] += sample.Values[0]
				}
			}
			if samples[wantNamed] > 0 && samples[!wantNamed] == 0 {
				return
			}
		}
		t.Fatalf("no interval had only frames with named = %v", wantNamed)
	}
	await(false)
	release()
	await(true)
}
