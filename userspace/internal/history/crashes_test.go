package history

import (
	"io"
	"log"
	"os"
	"strings"
	"testing"
	"time"
)

func TestTheListOfCrashesIsBoundedAndSurvivesDamage(t *testing.T) {
	options, now := Options{Directory: t.TempDir(), MaxAge: time.Hour, MaxBytes: 1 << 30, Log: log.New(io.Discard, "", 0)}, time.Now()
	session := func(work func(*History)) []Crash {
		t.Helper()
		h, err := Open(options)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = h.Close() }()
		work(h)
		if err := h.Finish(); err != nil {
			t.Fatal(err)
		}
		return h.Crashes(now.Add(-24*time.Hour), now)
	}
	add := func(count int, crash Crash) func(*History) {
		return func(h *History) {
			for crash.PID = 1; crash.PID <= count; crash.PID++ {
				h.AddCrash(crash)
			}
		}
	}
	if got := session(add(3, Crash{Time: now.Add(-2 * time.Hour).UnixMilli()})); len(got) != 0 {
		t.Errorf("%d crashes outlive the history", len(got))
	}
	session(add(3*maxCrashes, Crash{Time: now.UnixMilli()}))
	if got := session(func(*History) {}); len(got) != maxCrashes || got[0].PID <= 2*maxCrashes {
		t.Errorf("%d crashes are kept, want the last %d", len(got), maxCrashes)
	}
	kept := len(session(add(maxCrashes, Crash{Time: now.UnixMilli(), Labels: map[string]string{"pod": strings.Repeat("x", 2000)}})))
	name := options.Directory + "/v1/" + crashesName
	text, err := os.ReadFile(name)
	if err != nil || len(text) > maxCrashBytes || kept < 200 {
		t.Fatalf("%d crashes take %d bytes: %v", kept, len(text), err)
	}
	if err := os.WriteFile(name, text[1:], 0o600); err != nil {
		t.Fatal(err)
	}
	if got := session(func(*History) {}); len(got) != kept-1 {
		t.Errorf("%d of %d crashes are left after damage to one", len(got), kept)
	}
}
