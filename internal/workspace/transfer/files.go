package transfer

import (
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"
)

// A source is where files are read.
type source interface {
	Stat(path string) (fs.FileInfo, error)
	// List describes a folder's entries without following links.
	List(path string) ([]fs.FileInfo, error)
	ReadLink(path string) (string, error)
	Open(path string) (io.ReadCloser, error)
}

// A target is where files are written.
type target interface {
	Stat(path string) (fs.FileInfo, error)
	Mkdir(path string, mode fs.FileMode) error
	Create(path string, mode fs.FileMode) (io.WriteCloser, error)
	Symlink(link, path string) error
	// Rename replaces a file that has the new name.
	Rename(from, to string) error
	Remove(path string) error
}

// remoteFiles is a workspace, as a source or a target.
type remoteFiles struct{ *sftp.Client }

func (r remoteFiles) List(path string) ([]fs.FileInfo, error) { return r.ReadDir(path) }
func (r remoteFiles) Open(path string) (io.ReadCloser, error) { return r.Client.Open(path) }
func (r remoteFiles) Rename(from, to string) error            { return r.PosixRename(from, to) }

func (r remoteFiles) Mkdir(path string, mode fs.FileMode) error {
	if err := r.Client.Mkdir(path); err != nil {
		return err
	}
	return r.Chmod(path, mode)
}

func (r remoteFiles) Create(path string, mode fs.FileMode) (io.WriteCloser, error) {
	file, err := r.Client.Create(path)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(mode); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// localSource is this machine's files.
type localSource struct{}

func (localSource) Stat(path string) (fs.FileInfo, error)   { return os.Stat(path) }
func (localSource) ReadLink(path string) (string, error)    { return os.Readlink(path) }
func (localSource) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

func (localSource) List(path string) ([]fs.FileInfo, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdir(0)
}

// localTarget is one folder of this machine, which no name or link leads out of.
type localTarget struct{ *os.Root }

func (l localTarget) Create(path string, mode fs.FileMode) (io.WriteCloser, error) {
	return l.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
}
