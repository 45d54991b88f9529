package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/internal/testkit"
)

// certificate returns the files of a new certificate for 127.0.0.1 and of its key, and a pool that trusts it.
func certificate(t *testing.T) (certificateFile, keyFile string, pool *x509.CertPool) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // browsers take no Ed25519
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))(t)})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))(t)})
	pool = x509.NewCertPool()
	pool.AppendCertsFromPEM(text)
	return write(t, "cert.pem", string(text)), write(t, "key.pem", string(key)), pool
}

// clientOf returns a client whose sockets belong to a user. They take the file system uid of the thread that makes them.
func clientOf(user int, pool *x509.CertPool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: pool}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if err := unix.Setfsuid(user); err != nil {
				return nil, err
			}
			defer func() { _ = unix.Setfsuid(0) }()
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
}

func TestAccess(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	const sudoer, other, token = 61001, 61002, "open-sesame"
	t.Setenv("SUDO_UID", "61001")
	certificateFile, keyFile, pool := certificate(t)
	plain := start(t, t.TempDir())
	secure := start(t, t.TempDir(), "--token-file", write(t, "token", token+"\r\n"), "--tls-cert", certificateFile, "--tls-key", keyFile)
	for _, c := range []struct {
		agent               *agent
		user                int
		host, authorization string
		want                int
	}{
		{plain, 0, "", "", http.StatusOK},
		{plain, sudoer, "localhost:8000", "", http.StatusOK},
		{plain, other, "", "", http.StatusForbidden},
		{plain, other, "", "Bearer ", http.StatusForbidden},
		{plain, 0, "localhost.example:7171", "", http.StatusForbidden},
		{secure, 0, "", "", http.StatusOK},
		{secure, other, "", "", http.StatusUnauthorized},
		{secure, other, "", "Bearer open", http.StatusUnauthorized},
		{secure, other, "proxy.example", "Bearer " + token, http.StatusOK},
		{secure, other, "", "Basic eDpvcGVuLXNlc2FtZQ==", http.StatusOK},
	} {
		// The bad value spares the wait: only a request that is let in gets as far as its being refused.
		for path, admitted := range map[string]int{
			"/": http.StatusOK, "/api/v1/profile": http.StatusOK, "/api/v1/labels": http.StatusOK,
			"/page/timeline": http.StatusOK, "/page/graph": http.StatusOK,
			"/debug/pprof/profile?seconds=0": http.StatusBadRequest, "/healthz": 0, "/metrics": 0,
		} {
			request, want := c.agent.request(path), c.want
			request.Host = c.host
			request.Header.Set("Authorization", c.authorization)
			if admitted == 0 {
				want = http.StatusOK
			} else if want == http.StatusOK {
				want = admitted
			}
			if status, body := c.agent.send(clientOf(c.user, pool), request); status != want {
				t.Errorf("%s%s as %d, host %q, %q: %d %.100s, want %d", c.agent.url, path, c.user, c.host, c.authorization, status, body, want)
			}
		}
	}
}

func TestOtherAddressesNeedAToken(t *testing.T) {
	if !testkit.ConfinedWithLoopback(t) {
		return
	}
	if output, err := command(t, t.TempDir(), "--listen", "0.0.0.0:0").CombinedOutput(); err == nil || !strings.Contains(string(output), "--token-file") {
		t.Errorf("%v: %s", err, output)
	}
	a := start(t, t.TempDir(), "--listen", "0.0.0.0:7171", "--token-file", write(t, "token", "\ufeffopen-sesame\n"))
	for authorization, want := range map[string]int{"": http.StatusUnauthorized, "Bearer open-sesame": http.StatusOK} {
		conn := must(net.Dial("tcp", "127.0.0.1:7171"))(t)
		client := &http.Client{Transport: &http.Transport{
			DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		}}
		request := a.request("/api/v1/profile")
		request.Header.Set("Authorization", authorization)
		if status, body := a.send(client, request); status != want {
			t.Errorf("root with %q: %d %.100s", authorization, status, body)
		}
	}
}
