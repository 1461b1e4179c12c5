package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/base/textfile"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	maxFile    = 32 << 20
	filePage   = 256 << 10
	maxEntries = 1000
	maxLinks   = 40
)

// resolve turns a caller's path into one relative to the root, with its symlinks
// followed: a write then replaces a link's target and not the link. The root
// itself is what keeps a later change of those links from leading outside.
func (s *Server) resolve(path string) (string, error) {
	if strings.HasPrefix(path+"/", "~/") { // Whoever writes this means a home directory, which is outside.
		return "", s.outside(path)
	}
	resolved, rest := ".", path
	for links := 0; rest != ""; {
		if filepath.IsAbs(rest) {
			within, ok := strings.CutPrefix(filepath.ToSlash(rest)+"/", strings.TrimSuffix(filepath.ToSlash(s.dir), "/")+"/")
			if !ok {
				return "", s.outside(path)
			}
			resolved, rest = ".", strings.TrimLeft(within, "/")
		}
		name, after, _ := strings.Cut(filepath.ToSlash(rest), "/")
		next := filepath.Join(resolved, name)
		if !filepath.IsLocal(next) {
			return "", s.outside(path)
		}
		rest = strings.TrimLeft(after, "/")
		target, err := s.root.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", errorf(connect.CodeInvalidArgument, "%q is a loop of symlinks", path)
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

func (s *Server) outside(path string) error {
	return errorf(connect.CodePermissionDenied, "%q leads outside the workspace: use a path within %s", path, s.dir)
}

func fileError(path string, err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		err = pe.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errorf(connect.CodeNotFound, "%q does not exist: list its directory to see what does", path)
	}
	return errorf(connect.CodeFailedPrecondition, "%q: %w", path, err)
}

// open opens a resolved name without waiting for the other end of a FIFO.
func (s *Server) open(name string) (*os.File, error) {
	return s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func checkRegular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errors.New("it is a directory, not a file")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	return nil
}

func (s *Server) load(name string) ([]byte, error) {
	f, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if err := checkRegular(info); err != nil {
		return nil, err
	}
	if info.Size() > maxFile {
		return nil, errors.New("it is over the limit of 32 MiB: use a command such as sed or tail on it")
	}
	return io.ReadAll(io.LimitReader(f, maxFile))
}

// save replaces a file in one step, keeping its permissions.
func (s *Server) save(name string, data []byte) error {
	old, err := s.root.Stat(name)
	if err == nil {
		err = checkRegular(old)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = s.root.MkdirAll(filepath.Dir(name), 0o777)
	}
	if err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(name), ".patchbay-"+rand.Text())
	f, err := s.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old != nil {
		err = f.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = f.Write(data)
	}
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = s.root.Rename(temp, name)
	}
	if err != nil {
		_ = s.root.Remove(temp) // The first error is the one to report.
	}
	return err
}

// ListDirectory implements AgentService.
func (s *Server) ListDirectory(_ context.Context, req *agentv1.ListDirectoryRequest) (*agentv1.ListDirectoryResponse, error) {
	s.markUsed(0)
	name, err := s.resolve(req.Path)
	if err != nil {
		return nil, err
	}
	names, err := s.names(name)
	if err != nil {
		return nil, fileError(req.Path, err)
	}
	var resp agentv1.ListDirectoryResponse
	for _, child := range names {
		if child <= req.After {
			continue
		}
		resp.Truncated = len(resp.Entries) == maxEntries
		if resp.Truncated {
			break
		}
		info, err := s.root.Lstat(filepath.Join(name, child))
		if err != nil {
			continue // It was removed since it was listed.
		}
		entry := &agentv1.DirectoryEntry{Name: strings.ToValidUTF8(child, "\uFFFD"), Type: "other"}
		switch info.Mode().Type() {
		case 0:
			entry.Type, entry.Size = "file", info.Size()
		case fs.ModeDir:
			entry.Type = "directory"
		case fs.ModeSymlink:
			entry.Type = "symlink"
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return &resp, nil
}

func (s *Server) names(dir string) ([]string, error) {
	f, err := s.open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// ReadFile implements AgentService.
func (s *Server) ReadFile(_ context.Context, req *agentv1.ReadFileRequest) (*agentv1.ReadFileResponse, error) {
	s.markUsed(0)
	if req.StartLine < 0 || req.EndLine < 0 || req.Offset < 0 || (req.EndLine > 0 && req.EndLine < req.StartLine) {
		return nil, errorf(connect.CodeInvalidArgument, "lines count from 1, end_line may not come before start_line, and offset may not be negative")
	}
	name, err := s.resolve(req.Path)
	if err != nil {
		return nil, err
	}
	data, err := s.load(name)
	if err != nil {
		return nil, fileError(req.Path, err)
	}
	resp := &agentv1.ReadFileResponse{Size: int64(len(data))}
	text, stored, isText := textfile.DecodeForEditing(data)
	if !isText || req.Exact {
		data = data[min(req.Offset, resp.Size):]
		if len(data) > filePage {
			data, resp.NextOffset = data[:filePage], req.Offset+filePage
		}
		resp.Content = &agentv1.ReadFileResponse_Binary{Binary: data}
		return resp, nil
	}

	resp.Charset = stored.LegacyCharset()
	text, resp.TotalLines = lineRange(text, req.StartLine, req.EndLine)
	if req.StartLine > max(resp.TotalLines, 1) {
		return nil, errorf(connect.CodeInvalidArgument, "start_line is %d, but %q has %d lines", req.StartLine, req.Path, resp.TotalLines)
	}
	skipped := text[:min(req.Offset, int64(len(text)))]
	rest := text[len(skipped):]
	text = rest
	if len(text) > filePage {
		text = text[:pageEnd(text, filePage)]
	}
	shown := len(text)
	if req.LineNumbers {
		text, shown = numberLines(text, int(max(req.StartLine, 1))+strings.Count(skipped, "\n"))
	}
	if shown < len(rest) {
		resp.NextOffset = req.Offset + int64(shown)
	}
	resp.Content = &agentv1.ReadFileResponse_Text{Text: strings.ToValidUTF8(text, "")}
	return resp, nil
}

// WriteFile implements AgentService.
func (s *Server) WriteFile(_ context.Context, req *agentv1.WriteFileRequest) (*agentv1.WriteFileResponse, error) {
	s.markUsed(0)
	if strings.HasSuffix(req.Path, "/") {
		return nil, errorf(connect.CodeInvalidArgument, "%q names a directory: write a file in it, which creates it too", req.Path)
	}
	name, err := s.resolve(req.Path)
	if err != nil {
		return nil, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	data := req.GetBinary()
	if text := req.GetText(); text != "" {
		current, _ := s.load(name) // A file that cannot be read has no encoding or line endings to keep.
		old, stored, _ := textfile.DecodeForEditing(current)
		if usesCRLF(old) && !strings.Contains(text, "\r") {
			text = withEndings(text, true)
		}
		if !stored.CanEncode(text) {
			stored = textfile.Encoding{} // It becomes a UTF-8 file.
		}
		data = encodeText(text, stored)
	}
	if err := s.save(name, data); err != nil {
		return nil, fileError(req.Path, err)
	}
	return &agentv1.WriteFileResponse{Size: int64(len(data))}, nil
}

// EditFile implements AgentService.
func (s *Server) EditFile(_ context.Context, req *agentv1.EditFileRequest) (*agentv1.EditFileResponse, error) {
	s.markUsed(0)
	name, err := s.resolve(req.Path)
	if err != nil {
		return nil, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	data, err := s.load(name)
	if err != nil {
		return nil, fileError(req.Path, err)
	}
	text, stored, isText := textfile.DecodeForEditing(data)
	if !isText {
		if bytes.Contains(data, []byte{0}) || !isASCII(req.OldText+req.NewText) {
			return nil, errorf(connect.CodeFailedPrecondition, "%q is not UTF-8, UTF-16 or Latin-1 text: edit only its ASCII parts, write it whole, "+
				"or change it with a command", req.Path)
		}
		text = string(data) // ASCII is the same in the older encodings, so it can be replaced in any.
	}
	text, n, err := replace(text, req.OldText, req.NewText, req.ReplaceAll)
	if err != nil {
		return nil, errorf(connect.CodeInvalidArgument, "%q was not changed: %w", req.Path, err)
	}
	if !stored.CanEncode(text) {
		return nil, errorf(connect.CodeInvalidArgument, "%q was not changed: it is stored as %s, which lacks a character of new_text; "+
			"use an escape for that, or write the whole file, which makes it UTF-8", req.Path, stored.LegacyCharset())
	}
	if err := s.save(name, encodeText(text, stored)); err != nil {
		return nil, fileError(req.Path, err)
	}
	return &agentv1.EditFileResponse{Replacements: int32(n)}, nil
}
