package push

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stackweave/stackweave/internal/testkit"
	"github.com/stackweave/stackweave/userspace/stack"
)

// certificate returns a file with a certificate for loopback and its key.
func certificate(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// startReceiver returns the receiver's address, and a function that ends it and returns what it printed.
func startReceiver(t *testing.T, program string, args ...string) (address string, printed func() []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address = listener.Addr().String()
	check(t, listener.Close())
	cmd := testkit.Command(t, program, append(args, "-listen", address)...)
	cmd.Stderr = t.Output()
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	check(t, inputErr, outputErr, cmd.Start())
	scanner := bufio.NewScanner(output)
	if !scanner.Scan() {
		t.Fatal("the receiver did not start: ", cmd.Wait())
	}
	return address, func() (lines []string) {
		for check(t, input.Close()); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		check(t, cmd.Wait())
		return lines
	}
}

func TestTheCollectorsReceiverGetsWhatWasRecorded(t *testing.T) {
	program := filepath.Join(t.TempDir(), "receiver")
	testkit.Run(t, "go", "build", "-C", "../../../tools/otlp-receiver", "-buildvcs=false", "-ldflags=-s -w", "-o", program)
	shop := &stack.Object{Path: "/bin/shop", BuildID: "aa11", Start: 0x1000, Limit: 0x9000}
	recorded := interval(onCPU("mill", 1, "bad\xffname"), stack.Sample{
		Process: "shop", PID: 7, Values: []int64{3, 50, 2},
		Labels:  map[string]string{"node": "n1", "namespace": "sales", "container": "till", "team": "a"},
		Context: map[string]string{"http.route": "/pay", "trace_id": traceID, "span_id": spanID},
		Stack: []*stack.Location{
			{Kind: stack.Kernel, Address: 0xffffffff81000010, Lines: []stack.Line{{Function: "vfs_read"}}},
			{Object: shop, Address: 0x1210, Lines: []stack.Line{{Function: "add", File: "till.h", Line: 12, Column: 7}, {Function: "bill", File: "shop.c", Line: 54}}},
			{Object: shop, Address: 0x1300},
			stack.TooDeep.Marker(),
		},
	})
	const frames = " {@0xffffffff81000010 profile.frame.type=kernel vfs_read(:0:0)}" +
		" {/bin/shop@0x1210 process.executable.build_id.gnu=aa11 profile.frame.type=native add(till.h:12:7) bill(shop.c:54:0)}" +
		" {/bin/shop@0x1300 process.executable.build_id.gnu=aa11 profile.frame.type=native shop+0x1300(:0:0)}" +
		" {@0x0 [incomplete: too deep](:0:0)} http.route=/pay in span " + spanID + " of trace " + traceID
	from := func(resource string) string {
		return fmt.Sprintf("[team] [Bearer word] map[%s] at %d for 10000000000: ", resource, started.UnixNano())
	}
	till := from("host.name:n1 k8s.container.name:till k8s.namespace.name:sales service.name:sales/till team:a")
	for _, scheme := range []string{"http", "https", "grpc", "grpcs"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			protocol, secure := strings.CutSuffix(scheme, "s")
			receiverArgs := []string{"-protocol", protocol, "-busy", "1"}
			args := []string{"--otlp-tenant", "team", "--otlp-token-file", fileWith(t, "word\n")}
			if secure {
				cert := certificate(t)
				receiverArgs = append(receiverArgs, "-cert", cert)
				args = append(args, "--otlp-ca-file", cert, "--otlp-cert-file", cert, "--otlp-key-file", cert)
			}
			address, printed := startReceiver(t, program, receiverArgs...)
			a := startAgent(t, t.TempDir(), append(args, "--otlp", scheme+"://"+address)...)
			a.finish(recorded)
			if stats := a.await(drained); stats.Failures != 1 || stats.Dropped != 0 {
				t.Errorf("got %+v", stats)
			}
			requireLines(t, printed(),
				from("service.name:mill")+"[1] samples/count per 1000 cpu/nanoseconds: {@0x0 profile.frame.type=native bad\ufffdname(:0:0)}",
				till+"[3] samples/count per 1000 cpu/nanoseconds:"+frames,
				till+"[50] off_cpu/nanoseconds per 0 /:"+frames,
				till+"[2] page_faults/count per 1 page_faults/count:"+frames)
		})
	}
}
