//go:build unix

package agent

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// readNamesAndTypes lists an open directory for a caller that never asks an entry for its Info.
// A file that was opened in an os.Root stats each entry, so a plain copy of its descriptor is read.
func readNamesAndTypes(dir *os.File) ([]fs.DirEntry, error) {
	fd, err := unix.FcntlInt(dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	plain := os.NewFile(uintptr(fd), dir.Name())
	defer plain.Close()
	return plain.ReadDir(-1)
}
