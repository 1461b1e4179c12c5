// Package transfer copies files and folders between this machine and a
// workspace, over SFTP on a connection to the workspace's SSH server.
package transfer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
)

// filesAtOnce hides the round trips that each small file takes.
const filesAtOnce = 16

// Copied is the outcome of a copy.
type Copied struct {
	// Files counts links too.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Skipped names the sockets, pipes and devices that were found.
	Skipped []string `json:"skipped,omitempty"`
}

// Connect starts SSH on a connection that the daemon has authenticated at both ends.
func Connect(conn net.Conn) (*ssh.Client, error) {
	session, channels, requests, err := ssh.NewClientConn(conn, "workspace", &ssh.ClientConfig{
		User:            "patchbay",
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(session, channels, requests), nil
}

// Upload copies a local file or folder into a workspace, as cp -R would. It closes conn.
func Upload(conn net.Conn, source, target string) (Copied, error) {
	return withSFTP(conn, func(inside remoteFiles) (Copied, error) {
		source = filepath.ToSlash(source)
		target, err := placeOf(inside.Stat, source, cmp.Or(target, "."))
		if err != nil {
			return Copied{}, err
		}
		return copyTree(localSource{}, source, inside, target)
	})
}

// Download copies a workspace's file or folder to this machine, as cp -R would. It closes conn.
func Download(conn net.Conn, source, target string) (Copied, error) {
	return withSFTP(conn, func(inside remoteFiles) (Copied, error) {
		source = cmp.Or(source, ".")
		info, err := inside.Stat(source)
		if err != nil {
			return Copied{}, &fs.PathError{Op: "read", Path: source, Err: err}
		}
		target, err := placeOf(os.Stat, source, filepath.ToSlash(target))
		if err != nil {
			return Copied{}, err
		}
		// The workspace chooses names and links, so nothing may be written outside the copy itself.
		dir, name := filepath.Dir(target), filepath.Base(target)
		if info.IsDir() {
			dir, name = target, "."
			if err := os.Mkdir(dir, info.Mode().Perm()|0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return Copied{}, err
			}
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return Copied{}, err
		}
		defer root.Close()
		return (&copier{from: inside, to: localTarget{Root: root}}).run(source, name, info)
	})
}

func withSFTP(conn net.Conn, use func(remoteFiles) (Copied, error)) (Copied, error) {
	defer conn.Close()
	connection, err := Connect(conn)
	if err != nil {
		return Copied{}, err
	}
	defer connection.Close()
	client, err := sftp.NewClient(connection, sftp.UseConcurrentWrites(true))
	if err != nil {
		return Copied{}, err
	}
	return use(remoteFiles{Client: client})
}

// placeOf returns the path that the copy of source gets: inside target if that is a folder.
func placeOf(stat func(string) (fs.FileInfo, error), source, target string) (string, error) {
	if info, err := stat(target); err == nil && info.IsDir() {
		if name := path.Base(source); name != ".." {
			return path.Join(target, name), nil
		}
		return target, nil
	}
	if strings.HasSuffix(target, "/") {
		return "", fmt.Errorf("there is no folder %s", target)
	}
	return target, nil
}

func copyTree(from source, sourcePath string, to target, targetPath string) (Copied, error) {
	info, err := from.Stat(sourcePath)
	if err != nil {
		return Copied{}, err
	}
	return (&copier{from: from, to: to}).run(sourcePath, targetPath, info)
}

// A copier walks a source, and copies several of its files at once.
type copier struct {
	from  source
	to    target
	files errgroup.Group

	// mu guards copied.
	mu     sync.Mutex
	copied Copied
}

func (c *copier) run(from, to string, info fs.FileInfo) (Copied, error) {
	c.files.SetLimit(filesAtOnce)
	err := c.copy(from, to, info)
	err = cmp.Or(err, c.files.Wait())
	return c.copied, err
}

func (c *copier) copy(from, to string, info fs.FileInfo) error {
	switch info.Mode().Type() {
	case fs.ModeDir:
		return c.copyFolder(from, to, info)
	case fs.ModeSymlink, 0:
		c.files.Go(func() error {
			if err := c.copyFile(from, to, info); err != nil {
				return fmt.Errorf("%s: %w", to, err)
			}
			return nil
		})
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.copied.Skipped = append(c.copied.Skipped, from)
	}
	return nil
}

func (c *copier) copyFolder(from, to string, info fs.FileInfo) error {
	entries, err := c.from.List(from)
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	if existing, err := c.to.Stat(to); err != nil || !existing.IsDir() {
		if err := c.to.Mkdir(to, info.Mode().Perm()|0o700); err != nil {
			return fmt.Errorf("make the folder %s: %w", to, err)
		}
	}
	for _, entry := range entries {
		if err := c.copy(path.Join(from, entry.Name()), path.Join(to, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

// copyFile makes the copy of a file or a link under another name first, so that
// a copy that fails leaves what was there.
func (c *copier) copyFile(from, to string, info fs.FileInfo) error {
	partial := path.Join(path.Dir(to), ".patchbay-"+rand.Text())
	size, err := c.write(from, partial, info)
	if err == nil {
		err = c.to.Rename(partial, to)
	}
	if err != nil {
		_ = c.to.Remove(partial) // It may never have been made.
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.copied.Files++
	c.copied.Bytes += size
	return nil
}

func (c *copier) write(from, to string, info fs.FileInfo) (size int64, err error) {
	if info.Mode().Type() == fs.ModeSymlink {
		link, err := c.from.ReadLink(from)
		if err != nil {
			return 0, err
		}
		return 0, c.to.Symlink(link, to)
	}
	content, err := c.from.Open(from)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	file, err := c.to.Create(to, info.Mode().Perm())
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(file, content)
	return size, errors.Join(err, file.Close())
}
