// Package durable writes the files of the agent's history so that a crash leaves each whole or absent.
package durable

import (
	"errors"
	"io"
	"os"
)

// TemporarySuffix ends the name of a file that is being written. One that a crash has left is to be removed.
const TemporarySuffix = ".tmp"

// Write returns once what fill has written would survive a power cut. directory is the root's own.
func Write(root *os.Root, directory *os.File, name string, fill func(io.Writer) error) error {
	temporary := name + TemporarySuffix
	f, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary) // the next start removes it otherwise
		return err
	}
	return directory.Sync()
}
