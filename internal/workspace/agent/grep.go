package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"connectrpc.com/connect"
	"github.com/bmatcuk/doublestar/v4"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	// maxSearchOutput bounds the bytes of paths and lines in an answer, which a model reads whole.
	maxSearchOutput = 32 << 10
	maxGrepLines    = 500
	maxGrepContext  = 20
	// grepBatch is how many files one goroutine searches at a time.
	grepBatch = 64
)

// Grep implements AgentService. Batches of files are searched at the same time,
// but their lines are taken in order, so that a cut answer is always the same.
func (s *Server) Grep(ctx context.Context, req *agentv1.GrepRequest) (*agentv1.GrepResponse, error) {
	s.markUsed(0)
	matcher, err := newLineMatcher(req)
	if err != nil {
		return nil, err
	}
	eachBatch, err := s.filesToSearch(req)
	if err != nil {
		return nil, err
	}

	var searchers sync.WaitGroup
	defer searchers.Wait()
	searching, stop := context.WithCancel(ctx)
	defer stop()
	pending := make(chan chan *agentv1.GrepResponse, 2*runtime.GOMAXPROCS(0))
	searchers.Go(func() {
		defer close(pending)
		eachBatch(searching, func(dir string, files []string) bool {
			found := make(chan *agentv1.GrepResponse, 1)
			select {
			case pending <- found:
				searchers.Go(func() { found <- s.grepFiles(searching, matcher, dir, files) })
				return true
			case <-searching.Done():
				return false
			}
		})
	})

	resp, size := &agentv1.GrepResponse{}, 0
	for found := range pending {
		batch := <-found
		resp.Skipped += batch.Skipped
		for _, line := range batch.Lines {
			size += len(line.Path) + len(line.Text)
			resp.Truncated = len(resp.Lines) == maxGrepLines || size > maxSearchOutput
			if resp.Truncated {
				return resp, nil
			}
			resp.Lines = append(resp.Lines, line)
		}
	}
	return resp, ctx.Err()
}

// batchWalker calls search with a few files of one directory at a time, until that returns false.
type batchWalker func(ctx context.Context, search func(dir string, files []string) bool)

// filesToSearch selects the files of a request. What the request names itself
// is searched even if git would ignore it.
func (s *Server) filesToSearch(req *agentv1.GrepRequest) (batchWalker, error) {
	start, err := s.resolve(req.Path)
	if err != nil {
		return nil, err
	}
	info, err := s.root.Stat(start)
	if err != nil {
		return nil, fileError(req.Path, err)
	}
	start = filepath.ToSlash(start)
	if !info.IsDir() {
		return func(_ context.Context, search func(string, []string) bool) {
			search(path.Dir(start), []string{path.Base(start)})
		}, nil
	}
	if start == "." {
		start = ""
	}
	glob, isNegated := strings.CutPrefix(req.Glob, "!")
	if req.Glob != "" {
		glob, err = s.globPattern(glob)
	}
	// A glob may be written from the top, or from the directory that is searched.
	fits := func(relative string) bool {
		return doublestar.MatchUnvalidated(glob, relative) || start != "" && doublestar.MatchUnvalidated(glob, relative[len(start)+1:])
	}
	return func(ctx context.Context, search func(string, []string) bool) {
		s.walk(ctx, start, func(dir string, files []string) bool {
			files = slices.DeleteFunc(files, func(name string) bool { return glob != "" && fits(path.Join(dir, name)) == isNegated })
			for batch := range slices.Chunk(files, grepBatch) {
				if !search(dir, batch) {
					return false
				}
			}
			return true
		})
	}, err
}

// grepBuffers are reused, since a search reads many files and keeps none.
type grepBuffers struct {
	file    bytes.Buffer
	lowered []byte
}

var grepBufferPool = sync.Pool{New: func() any { return new(grepBuffers) }}

// grepFiles searches some files of one directory, until it has more lines than an answer holds.
func (s *Server) grepFiles(ctx context.Context, matcher *lineMatcher, dir string, files []string) *agentv1.GrepResponse {
	found := &agentv1.GrepResponse{}
	folder, err := s.root.OpenRoot(filepath.Join(".", dir))
	if err != nil {
		found.Skipped = int32(len(files))
		return found
	}
	defer folder.Close()
	buffers := grepBufferPool.Get().(*grepBuffers)
	defer grepBufferPool.Put(buffers)
	for _, name := range files {
		if ctx.Err() != nil || len(found.Lines) > maxGrepLines {
			break
		}
		err := readInto(&buffers.file, folder, name)
		if err != nil {
			found.Skipped++
			continue
		}
		for _, line := range matcher.linesOf(buffers) {
			line.Path = strings.ToValidUTF8(path.Join(dir, name), "\uFFFD")
			found.Lines = append(found.Lines, line)
		}
	}
	return found
}

func readInto(buffer *bytes.Buffer, folder *os.Root, name string) error {
	f, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return errors.New("it is not a regular file of up to 32 MiB")
	}
	buffer.Reset()
	_, err = buffer.ReadFrom(io.LimitReader(f, info.Size()))
	return err
}

func badPattern(cause error) error {
	const advice = "write RE2's syntax, which has no look-around or back-references, with a backslash before a literal ( [ { . * + or ?"
	return errorf(connect.CodeInvalidArgument, "the pattern is not valid (%w): %s", cause, advice)
}
