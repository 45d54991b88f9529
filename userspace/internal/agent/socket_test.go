package agent

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
)

func TestSocketUserAgreesWithProcfs(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	conn, err := net.Dial("tcp4", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	client, server := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	if user, err := socketUser(client, server); user != os.Geteuid() || err != nil {
		t.Errorf("the kernel's table gives user %d, %v", user, err)
	}
	directory, table := socketTable(t, 100)
	for _, line := range parseSockets(t, directory) {
		address := func(ip net.IP, port uint64) string {
			return tableAddress(netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip.To4())), uint16(port)), false)
		}
		user, err := findSocket(bytes.NewReader(table), address(line.LocalAddr, line.LocalPort)+" "+address(line.RemAddr, line.RemPort))
		if user != int(line.UID) || err != nil {
			t.Errorf("got user %d, %v, for %+v", user, err, line)
		}
	}
}

// socketTable makes up the net/tcp of a /proc, in which the i-th socket has the local port i and the user i.
func socketTable(t testing.TB, sockets int) (directory string, table []byte) {
	table = []byte("  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n")
	for i := range sockets {
		table = fmt.Appendf(table, "%4d: 0100007F:%04X 0200007F:1C03 01 00000000:00000000 00:00000000 00000000 %5[1]d 0 %[3]d 1 0 20 4 30 10 -1\n", i, i, i+1)
	}
	directory = t.TempDir()
	if err := os.Mkdir(filepath.Join(directory, "net"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(directory, "net/tcp"), table, 0o600); err != nil {
		t.Fatal(err)
	}
	return directory, table
}

func parseSockets(t testing.TB, directory string) procfs.NetTCP {
	system, err := procfs.NewFS(directory)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := system.NetTCP() //nolint:staticcheck // deprecated for its cost, which is what is measured
	if err != nil || len(lines) == 0 {
		t.Fatal(err)
	}
	return lines
}

// BenchmarkSocketUser looks for the last of a busy server's sockets, as each new connection to the agent has it do.
func BenchmarkSocketUser(b *testing.B) {
	const lastPort = 0xC350
	directory, table := socketTable(b, lastPort+1)
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			if _, err := findSocket(bytes.NewReader(table), "0100007F:C350 0200007F:1C03"); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("procfs", func(b *testing.B) {
		for b.Loop() {
			parseSockets(b, directory)
		}
	})
}
