package agent

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

var errNoSocket = errors.New("no process on this machine holds the connecting socket")

// socketUser returns the user who made the socket at the client's end of a connection within this machine.
func socketUser(client, server netip.AddrPort) (int, error) {
	// The kernel's lists can skip a socket while others come and go, so look twice.
	for range 2 {
		for _, table := range []string{"tcp", "tcp6"} {
			if user, err := searchTable(table, client, server); !errors.Is(err, errNoSocket) {
				return user, err
			}
		}
	}
	return 0, errNoSocket
}

func searchTable(table string, client, server netip.AddrPort) (int, error) {
	file, err := os.Open("/proc/self/net/" + table)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, errNoSocket
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	return findSocket(file, tableAddress(client, table == "tcp6")+" "+tableAddress(server, table == "tcp6"))
}

// findSocket keeps nothing, where procfs would hold every socket of the node for each connection: see BenchmarkSocketUser.
func findSocket(table io.Reader, ends string) (int, error) {
	const userColumn, inodeColumn = 7, 9
	lines, wanted := bufio.NewScanner(table), []byte(": "+ends+" ")
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), wanted) {
			continue
		}
		// A socket that its process has closed has no inode, and can be shown as root's.
		if fields := strings.Fields(lines.Text()); len(fields) > inodeColumn && fields[inodeColumn] != "0" {
			return strconv.Atoi(fields[userColumn])
		}
	}
	if err := lines.Err(); err != nil {
		return 0, err
	}
	return 0, errNoSocket
}

// tableAddress spells an address as the kernel's lists do: in 32-bit words of the machine's byte order.
func tableAddress(address netip.AddrPort, wide bool) string {
	bytes := address.Addr().Unmap().AsSlice()
	if wide {
		bytes = new(address.Addr().As16())[:]
	}
	var text []byte
	for ; len(bytes) > 0; bytes = bytes[4:] {
		text = fmt.Appendf(text, "%08X", binary.NativeEndian.Uint32(bytes))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}
