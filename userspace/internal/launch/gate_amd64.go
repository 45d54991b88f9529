package launch

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// The gate is one segment: the ELF headers, the code, and the data, whose addresses the code has as constants.
const (
	gateBase  = 0x400000
	gateCode  = 64 + 56 // after the file's header and the segment's
	gateData  = 0x100   // the nap's timespec, then the command's path
	gateNapNS = 10_000_000
)

// waitCode naps for as long as the gate has this parent. Its length does not depend on the parent.
func waitCode(parent int) []byte {
	return slices.Concat(
		instruction(unix.SYS_NANOSLEEP, 0xb8), // again: mov $SYS_nanosleep, %eax
		instruction(gateBase+gateData, 0xbf),  // mov $nap, %edi
		[]byte{0x31, 0xf6},                    // xor %esi, %esi
		[]byte{0x0f, 0x05},                    // syscall
		instruction(unix.SYS_GETPPID, 0xb8),   // mov $SYS_getppid, %eax
		[]byte{0x0f, 0x05},                    // syscall
		instruction(parent, 0x3d),             // cmp $parent, %eax
		[]byte{0x74, 0xe4},                    // je again
	)
}

// execCode finds argc, argv and envp on the stack, which nothing has moved. It exits with execve's errno.
func execCode() []byte {
	return slices.Concat(
		instruction(gateBase+gateData+16, 0xbf), // mov $path, %edi
		[]byte{0x58},                            // pop %rax
		[]byte{0x48, 0x89, 0xe6},                // mov %rsp, %rsi
		[]byte{0x48, 0x8d, 0x54, 0xc4, 0x08},    // lea 8(%rsp,%rax,8), %rdx
		instruction(unix.SYS_EXECVE, 0xb8),      // mov $SYS_execve, %eax
		[]byte{0x0f, 0x05},                      // syscall
		[]byte{0x89, 0xc7},                      // mov %eax, %edi
		[]byte{0xf7, 0xdf},                      // neg %edi
		instruction(unix.SYS_EXIT, 0xb8),        // mov $SYS_exit, %eax
		[]byte{0x0f, 0x05},                      // syscall
	)
}

func instruction(immediate int, opcode byte) []byte {
	return binary.LittleEndian.AppendUint32([]byte{opcode}, uint32(immediate))
}

// gateProgram returns an executable that waits for as long as it has this parent, and then executes path.
func gateProgram(parent int, path string) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, unix.NsecToTimespec(gateNapNS))
	data = append(data, path+"\x00"...)
	size := uint64(gateData + len(data))
	image, _ := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
			Entry: gateBase + gateCode, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: gateBase, Filesz: size, Memsz: size},
	})
	image = slices.Concat(image, waitCode(parent), execCode())
	return slices.Concat(image, make([]byte, gateData-len(image)), data)
}

// openGate moves a stopped gate past its wait.
func openGate(pid int) error {
	var registers unix.PtraceRegs
	err := unix.PtraceGetRegs(pid, &registers)
	if err == nil {
		// With no system call to restart, the kernel leaves the new address alone.
		registers.Rip, registers.Orig_rax = uint64(gateBase+gateCode+len(waitCode(0))), ^uint64(0)
		err = unix.PtraceSetRegs(pid, &registers)
	}
	return os.NewSyscallError("ptrace", err)
}
