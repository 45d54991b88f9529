package agent

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const maxTokenBytes = 4 << 10

// guard decides who may see stacks.
type guard struct {
	// token is empty if there is none.
	token string
	// loopback is set if only this machine can connect. Otherwise every request needs the token.
	loopback bool
	// host is the name that --listen gave for the address.
	host  string
	users []int
}

func newGuard(options *Options, address net.Addr) (*guard, error) {
	g := &guard{loopback: address.(*net.TCPAddr).IP.IsLoopback(), users: []int{0, os.Geteuid()}}
	g.host, _, _ = net.SplitHostPort(options.listen)
	if user, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil {
		g.users = append(g.users, user)
	}
	if options.tokenFile == "" {
		if !g.loopback {
			return nil, fmt.Errorf("--listen %s is not a loopback address, so it needs --token-file", options.listen)
		}
		return g, nil
	}
	text, err := readSmallFile(options.tokenFile, maxTokenBytes)
	if err != nil {
		return nil, fmt.Errorf("read the token: %w", err)
	}
	g.token = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if g.token == "" || strings.ContainsFunc(g.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("read the token: %s must hold one word of printable ASCII", options.tokenFile)
	}
	return g, nil
}

type peerKey struct{}

// withPeer lets a connection's requests share one look-up of its user.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, sync.OnceValues(func() (int, error) {
		return socketUser(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	}))
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.hasToken(r) {
			next.ServeHTTP(w, r)
			return
		}
		// A web page can point its own name at 127.0.0.1, and then borrow the user of the browser that shows it.
		if g.loopback && !g.isLocalName(r.Host) {
			http.Error(w, "the Host header does not name this machine", http.StatusForbidden)
			return
		}
		switch err := g.checkUser(r); {
		case err == nil:
			next.ServeHTTP(w, r)
		case g.token == "":
			http.Error(w, err.Error()+", and the agent has no --token-file", http.StatusForbidden)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Stackweave: any user name, and the token as the password"`)
			http.Error(w, err.Error(), http.StatusUnauthorized)
		}
	})
}

// hasToken takes the token as a bearer's, or as a password, which browsers ask for and URLs can carry.
func (g *guard) hasToken(r *http.Request) bool {
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	ours, theirs := sha256.Sum256([]byte(g.token)), sha256.Sum256([]byte(given))
	return g.token != "" && subtle.ConstantTimeCompare(ours[:], theirs[:]) == 1
}

// isLocalName ignores the port, which a tunnel changes.
func (g *guard) isLocalName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return address.IsLoopback()
	}
	return strings.EqualFold(host, "localhost") || strings.EqualFold(host, g.host)
}

func (g *guard) checkUser(r *http.Request) error {
	if !g.loopback {
		return errors.New("this address needs a token")
	}
	user, err := r.Context().Value(peerKey{}).(func() (int, error))()
	if err != nil {
		return fmt.Errorf("an unknown user needs a token (%w)", err)
	}
	if !slices.Contains(g.users, user) {
		return fmt.Errorf("user %d needs a token", user)
	}
	return nil
}
