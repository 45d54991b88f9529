package agent

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	"google.golang.org/protobuf/proto"

	"github.com/stackweave/stackweave/internal/testkit"
)

func TestOTLPHasEveryIDOfAFile(t *testing.T) {
	t.Parallel()
	if !testkit.Confined(t) {
		return
	}
	var ids sync.Map // by file and attribute
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var data otlp.ProfilesData
		unzipped, err := gzip.NewReader(r.Body)
		if err != nil {
			return
		}
		if body, err := io.ReadAll(unzipped); err != nil || proto.Unmarshal(body, &data) != nil {
			return // the agent was stopped in the middle
		}
		d := data.GetDictionary()
		if links := d.GetLinkTable(); len(links) != 1 || proto.Size(links[0]) != 0 {
			t.Errorf("the links are %v", links)
		}
		for _, mapping := range d.GetMappingTable() {
			for _, index := range mapping.GetAttributeIndices() {
				attribute := d.AttributeTable[index]
				ids.Store(d.StringTable[mapping.FilenameStrindex]+" "+d.StringTable[attribute.KeyStrindex], attribute.GetValue().GetStringValue())
			}
		}
	}))
	t.Cleanup(receiver.Close)
	// The agent samples this test, which is a Go program, and pushes from its history.
	a, self := start(t, t.TempDir(), "-F", "499", "--interval", "200ms", "--otlp", receiver.URL), must(os.Executable())(t)
	goID, _ := testkit.Run(t, "go", "tool", "buildid", self)
	hash, _ := testkit.Run(t, "sh", "-c",
		`(head -c 4096 "$0"; tail -c 4096 "$0"; printf %016X $(stat -c %s "$0") | basenc -d --base16) | sha256sum | head -c 32`, self)
	for kind, want := range map[string]string{"go": strings.TrimSpace(goID), "htlhash": hash} {
		var got any
		a.await("the "+kind+" id arrives", func() (found bool) {
			a.get("/metrics") // gives it something to sample
			got, found = ids.Load(self + " process.executable.build_id." + kind)
			return found
		})
		if got != want {
			t.Errorf("%s: got %s, want %s", kind, got, want)
		}
	}
}
