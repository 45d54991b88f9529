package symbolize

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	// These hold where the environment sets no limit of its own.
	defaultMaxSize = 4 << 30
	defaultMaxTime = 10 * time.Minute
	defaultTimeout = 90 * time.Second
	noSizeLimit    = 1 << 62
	// forever stands for no limit of time.
	forever = 100 * 365 * 24 * time.Hour
)

// debuginfodSettings are the variables of debuginfod-client-config(7).
type debuginfodSettings struct {
	servers []string
	// enforcing is set if the list names a server whose files need a signature.
	enforcing bool
	headers   http.Header
	maxSize   int64
	// A server must send each leastProgress bytes within timeout, and the whole file within maxTime.
	timeout, maxTime time.Duration
}

func readDebuginfodSettings() debuginfodSettings {
	s := debuginfodSettings{
		headers: readHeaders(os.Getenv("DEBUGINFOD_HEADERS_FILE")),
		maxSize: limitFrom("DEBUGINFOD_MAXSIZE", defaultMaxSize, noSizeLimit),
		timeout: timeLimitFrom("DEBUGINFOD_TIMEOUT", defaultTimeout), maxTime: timeLimitFrom("DEBUGINFOD_MAXTIME", defaultMaxTime),
	}
	needsSignature := false
	for word := range strings.FieldsSeq(os.Getenv("DEBUGINFOD_URLS")) {
		switch {
		case strings.HasPrefix(word, "ima:"):
			needsSignature = word != "ima:ignore"
		case needsSignature:
			s.enforcing = true // We cannot verify one, so the server is not asked.
		case strings.Contains(word, "://"):
			s.servers = append(s.servers, strings.TrimRight(word, "/"))
		default:
			s.servers = append(s.servers, "http://"+strings.TrimRight(word, "/"))
		}
	}
	return s
}

// limitFrom reads a variable in which zero, or less, means none.
func limitFrom(variable string, unset, none int64) int64 {
	value, err := strconv.ParseInt(strings.TrimSpace(os.Getenv(variable)), 10, 64)
	switch {
	case err != nil:
		return unset
	case value <= 0:
		return none
	}
	return min(value, none)
}

func timeLimitFrom(variable string, unset time.Duration) time.Duration {
	return time.Duration(limitFrom(variable, int64(unset/time.Second), int64(forever/time.Second))) * time.Second
}

// readHeaders passes over what is no header, and over a file that cannot be read, as elfutils does.
func readHeaders(path string) http.Header {
	headers := http.Header{}
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if value = strings.TrimSpace(value); name != "" && value != "" && !strings.ContainsAny(name, " \t") {
			headers.Add(name, value)
		}
	}
	return headers
}
