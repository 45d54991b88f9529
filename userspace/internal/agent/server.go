package agent

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/stackweave/stackweave/userspace/internal/flamegraph"
)

const (
	maxHeaderBytes = 64 << 10
	// maxQueries answers are worked out at once. The others wait.
	maxQueries = 2
	// queryTimeout covers the wait and the work, and writeTimeout the sending of the answer.
	queryTimeout = 30 * time.Second
	writeTimeout = time.Minute

	pagePolicy = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)

//go:embed web
var web embed.FS

// listen opens the socket, so that a taken port is reported before anything is sampled.
func (a *agent) listen() (net.Listener, error) {
	if (a.options.certificateFile == "") != (a.options.keyFile == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	address, err := net.ResolveTCPAddr("tcp", a.options.listen)
	if err != nil {
		return nil, fmt.Errorf("resolve --listen: %w", err)
	}
	if a.guard, err = newGuard(a.options, address); err != nil {
		return nil, err
	}
	var certificate tls.Certificate
	if a.options.certificateFile != "" {
		if certificate, err = tls.LoadX509KeyPair(a.options.certificateFile, a.options.keyFile); err != nil {
			return nil, fmt.Errorf("load the TLS certificate: %w", err)
		}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	if a.options.certificateFile == "" {
		a.url = "http://" + listener.Addr().String()
		return listener, nil
	}
	a.url = "https://" + listener.Addr().String()
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}), nil
}

func (a *agent) newServer(ctx context.Context) *http.Server {
	return &http.Server{
		Handler:        a.routes(),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnContext:    withPeer,
		ErrorLog:       a.log,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: maxHeaderBytes,
		ConnState:      new(connections).track,
	}
}

func (a *agent) routes() http.Handler {
	private := http.NewServeMux()
	private.Handle("GET /api/v1/profile", a.query(a.warning(a.serveProfile)))
	private.Handle("GET /api/v1/labels", a.query(a.warning(a.serveLabels)))
	private.Handle("GET /debug/pprof/profile", a.whenSampling(a.warning(a.live)))
	private.Handle("GET /page/graph", a.query(a.warning(a.serveGraph)))
	private.Handle("GET /page/timeline", a.query(a.serveChart))
	private.Handle("GET /page/flamegraph.js", text("text/javascript", flamegraph.Script()))
	private.Handle("GET /page/flamegraph.css", text("text/css", flamegraph.Style))
	private.HandleFunc("GET /page/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, web, "web/"+r.PathValue("name"))
	})
	private.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		http.ServeFileFS(w, r, web, "web/page.html")
	})

	all := http.NewServeMux()
	all.Handle("/", a.guard.protect(private))
	all.Handle("GET /metrics", a.whenSampling(a.serveMetrics))
	all.Handle("GET /healthz", a.whenSampling(func(w http.ResponseWriter, r *http.Request) error {
		if err := a.history.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return nil
		}
		text("text/plain", "ok\n")(w, r)
		return nil
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		all.ServeHTTP(w, r)
	})
}

func text(mediaType, content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
		_, _ = io.WriteString(w, content)
	}
}

// A handler returns an error only if it has not begun its answer, or the client has gone.
type handler func(http.ResponseWriter, *http.Request) error

var errBusy = errors.New("too many requests at once")

func (a *agent) whenSampling(serve handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !a.sampling.Load() {
			http.Error(w, "not sampling", http.StatusServiceUnavailable)
			return
		}
		err := serve(w, r)
		_, mistake := errors.AsType[badRequest](err)
		switch {
		case err == nil:
		case mistake:
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errBusy):
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		case errors.Is(err, context.DeadlineExceeded):
			http.Error(w, fmt.Sprintf("no answer within %s: ask for a shorter range", queryTimeout), http.StatusServiceUnavailable)
		case errors.Is(err, context.Canceled):
			http.Error(w, "the agent is stopping", http.StatusServiceUnavailable)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

// query bounds a handler that reads the history, and brings the history up to now for it. The handler gives up its turn
// with the first byte of its answer, so that how fast a client reads holds up no other query.
func (a *agent) query(serve handler) http.Handler {
	return a.whenSampling(func(w http.ResponseWriter, r *http.Request) (err error) {
		// A filter that is too large is refused without a wait.
		if _, err := (parameters{Values: r.URL.Query()}).filter(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
		defer cancel()
		select {
		case a.queries <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		endTurn := sync.OnceFunc(func() { <-a.queries })
		defer endTurn()
		answer := a.deliveries.wrap(r.Context(), w, endTurn)
		defer answer.end()
		a.sampler.flush()
		a.threads.beside(func() { a.memory.burst(func() { err = serve(answer, r.WithContext(ctx)) }) })
		return err
	})
}

func (a *agent) live(w http.ResponseWriter, r *http.Request) error {
	answer := a.deliveries.wrap(r.Context(), w, func() {})
	defer answer.end()
	return a.serveLive(answer, r)
}
