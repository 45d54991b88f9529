package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ReadFileAs reads a regular file of at most so many bytes in a process's root, with the rights of its user and groups
// and no capability. So a process that names a file cannot have one shown that it could not read.
func ReadFileAs(pid int, path string, limit int64) ([]byte, error) {
	root, err := OpenRoot(pid)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	status, err := ReadStatus(pid)
	if err != nil {
		return nil, err
	}
	var file *os.File
	if err = asUser(status, func() (err error) { file, err = root.Open(path); return err }); err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

// asUser makes a call on a thread of its own, which ends with it.
func asUser(status Status, call func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The first thread cannot end. While it is held here, the next attempt gets another.
			defer runtime.UnlockOSThread()
			done <- asUser(status, call)
		} else if err := become(status); err != nil {
			done <- err
		} else {
			done <- call()
		}
	}()
	return <-done
}

// become changes the calling thread alone, for good.
func become(status Status) error {
	var groups []int
	for field := range strings.FieldsSeq(status.Groups) {
		group, _ := strconv.Atoi(field)
		groups = append(groups, group)
	}
	if err := unix.Setgroups(groups); err != nil && status.UID != os.Geteuid() {
		return fmt.Errorf("taking the groups of user %d: %w", status.UID, err)
	}
	// These two report no failure, but a second call tells what the first has done.
	_, _ = unix.Setfsgid(status.GID), unix.Setfsuid(status.UID)
	group, _ := unix.SetfsgidRetGid(status.GID)
	user, _ := unix.SetfsuidRetUid(status.UID)
	if group != status.GID || user != status.UID {
		return errors.New("cannot act as the process's user")
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
