package sources

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

var (
	errNotText = errors.New("is not text")
	errNotFile = errors.New("is not a regular file")
)

type opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// readText returns a file as UTF-8 with LF line ends, and its size on disk.
// It never blocks on a FIFO or a device.
func readText(open opener, name string, limit int64) (text string, size int64, err error) {
	f, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() {
		return "", 0, errNotFile
	}
	if info.Size() > limit {
		return "", info.Size(), fmt.Errorf("is larger than %d KiB; move the detail into other files", limit>>10)
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	if err != nil {
		return "", info.Size(), err
	}
	text = string(textfile.DecodeOrANSI(data))
	if strings.ContainsRune(text, 0) {
		return "", info.Size(), errNotText
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), info.Size(), nil
}

// cause drops the operation and path, which the resource already names.
func cause(err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		return pe.Err
	}
	if strings.HasSuffix(err.Error(), "too many links") { // EvalSymlinks has no value for it
		return syscall.ELOOP
	}
	return err
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// resolve follows the links in a path whose end need not exist yet. A dangling
// link is judged by where it leads.
func resolve(name string) (string, error) {
	missing := ""
	for range 255 {
		target, err := filepath.EvalSymlinks(name)
		if !absent(err) {
			return filepath.Join(target, missing), err
		}
		switch link, err := os.Readlink(name); {
		case err != nil:
			name, missing = filepath.Dir(name), filepath.Join(filepath.Base(name), missing)
		case filepath.IsAbs(link):
			name = link
		default:
			parent, err := filepath.EvalSymlinks(filepath.Dir(name))
			if err != nil {
				return "", err
			}
			name = filepath.Join(parent, link)
		}
	}
	return "", syscall.ELOOP
}
