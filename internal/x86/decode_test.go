package x86

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/stackweave/stackweave/internal/testkit"
)

const libraries = "/usr/lib/x86_64-linux-gnu/"

var (
	// lastIsGeneral matches an instruction whose destination, as objdump prints it, is a general register.
	lastIsGeneral = regexp.MustCompile(`[ ,]%(?:[er]([a-ds][xip]|bp|di)|(r\d+)d?)$`)
	onlyReadsLast = regexp.MustCompile(`^(incssp|wr|um|tpause|ptwrite|nop|senduipi|bnd)`)
	// objdump joins fwait to what follows, and prints a prefix that has no effect as an instruction of its own.
	notOneInstruction = regexp.MustCompile(`\(bad\)|\{bad\}|^\.byte|^f(st[cs]w|stenv|save|clex|init)|^(rex\S*|data16|addr32|lock|rep\w*|[c-gs]s|\s)+$`)
)

// holdAgainstObjdump checks the length of each instruction, and the destination of those that are only measured.
func holdAgainstObjdump(t *testing.T, path string, options ...string) (measured int) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		testkit.Skip(t, "%v", err)
	}
	cmd := testkit.Command(t, "objdump", append([]string{"-d", "--insn-width=16", "--no-addresses", path}, options...)...)
	output, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatalf("%s did not start: %v", cmd, err)
	}
	var total, classic int
	var wrong []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		fields := strings.Split(lines.Text(), "\t")
		if len(fields) != 3 {
			continue
		}
		code, _ := hex.DecodeString(strings.ReplaceAll(fields[1], " ", ""))
		got, ok := Decode(append(code[:len(code):len(code)], "\x90\x90\x90\x90\x90\x90"...))
		if total++; got.Op == Measured {
			measured++
		}
		if text := fields[2]; (!ok || got.Len != len(code) || !writesAsPrinted(got, text)) && !notOneInstruction.MatchString(text) {
			if got.Op != Measured && !strings.Contains("\xc4\xc5\x62", string(code[:1])) {
				classic++
				continue
			}
			wrong = append(wrong, fmt.Sprintf("%x %s: %d bytes, %v\n", code, text, got.Len, got.Args))
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	t.Logf("%s: %d instructions, %d of them measured, %d wrong, and %d classic ones differ", path, total, measured, len(wrong), classic)
	// OpenSSL keeps tables among its code, which objdump reads as forms that no assembler writes.
	if len(wrong) > 0 || classic > total/1000 {
		t.Errorf("%s:\n%s", path, wrong[:min(len(wrong), 20)])
	}
	return measured
}

func writesAsPrinted(got x86asm.Inst, text string) bool {
	if got.Op != Measured {
		return true
	}
	var name []string
	if tail := text[max(0, len(text)-6):]; strings.Contains(tail, "%r") || strings.Contains(tail, "%e") {
		name = lastIsGeneral.FindStringSubmatch(text)
	}
	switch {
	case name == nil:
		return got.Args[0] == nil || got.Args[0] == x86asm.RCX && strings.Contains(text, "stri") || got.Args[1] == x86asm.RDX
	case onlyReadsLast.MatchString(text):
		return true
	case name[2] == "":
		name[2] = "r" + name[1]
	}
	return strings.EqualFold(fmt.Sprint(got.Args[0]), name[2])
}

func TestExtensionsEqualObjdumps(t *testing.T) {
	if measured := holdAgainstObjdump(t, testkit.Build(t, "extensions.o", "gcc", "-c", "testdata/extensions.s")); measured < 50 {
		t.Errorf("only %d instructions were measured", measured)
	}
}

// TestMatrixInstructions takes the whole of each library.
func TestLibrariesEqualObjdumps(t *testing.T) {
	runs := [][]string{{"libx264.so.164"}, {"libcrypto.so.3"}}
	for _, kernel := range []string{"dgemm_kernel_HASWELL", "dgemm_kernel_SKYLAKEX", "dgemm_kernel_BULLDOZER"} {
		runs = append(runs, []string{"openblas-pthread/libopenblas.so.0", "--disassemble=" + kernel})
	}
	for _, run := range runs {
		t.Run(filepath.Base(strings.Join(run, " ")), func(t *testing.T) {
			t.Parallel()
			if holdAgainstObjdump(t, libraries+run[0], run[1:]...) == 0 {
				t.Error("no instruction was measured")
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xc5\xf8\x77"))
	f.Add([]byte("\x62\xf1\xfd\x48\x58\x84\x24\x01\x02\x03\x04"))
	f.Add([]byte(strings.Repeat("\x66", 14) + "\xc4"))
	f.Fuzz(func(t *testing.T, code []byte) {
		if got, ok := Decode(code); ok && (got.Len < 1 || got.Len > min(len(code), MaxLength)) {
			t.Errorf("%x has %d bytes", code, got.Len)
		}
	})
}
