package agent

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// Import replaces the contents of the agent's directory with files.
func (c *Client) Import(ctx context.Context, files fs.FS) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.ImportArchive(ctx)
	if err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(chunkWriter{stream: stream}, 256<<10)
	archive := tar.NewWriter(chunks)
	// io.EOF means that the agent gave up, and its answer says why.
	if err := cmp.Or(archive.AddFS(files), archive.Close(), chunks.Flush()); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = stream.CloseAndReceive()
	return err
}

type chunkWriter struct {
	stream *connect.ClientStreamForClientSimple[agentv1.ImportArchiveRequest, agentv1.ImportArchiveResponse]
}

func (w chunkWriter) Write(p []byte) (int, error) {
	return len(p), w.stream.Send(&agentv1.ImportArchiveRequest{Chunk: p})
}

type chunkReader struct {
	stream *connect.ClientStream[agentv1.ImportArchiveRequest]
	rest   []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if !r.stream.Receive() {
			return 0, cmp.Or(r.stream.Err(), io.EOF)
		}
		r.rest = r.stream.Msg().Chunk
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// ImportArchive implements AgentService.
func (s *Server) ImportArchive(
	_ context.Context, stream *connect.ClientStream[agentv1.ImportArchiveRequest],
) (*agentv1.ImportArchiveResponse, error) {
	if s.secretHash == "" {
		return nil, errorf(connect.CodeFailedPrecondition, "a standalone agent does not replace its directory")
	}
	s.markUsed(1)
	defer s.markUsed(-1)
	names, err := s.names(".")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := s.root.RemoveAll(name); err != nil {
			return nil, err
		}
	}
	archive := tar.NewReader(&chunkReader{stream: stream})
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return &agentv1.ImportArchiveResponse{}, nil
		}
		if err != nil {
			return nil, err
		}
		if err := s.extract(header, archive); err != nil {
			return nil, fileError(header.Name, err)
		}
	}
}

func (s *Server) extract(header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	switch header.Typeflag {
	case tar.TypeDir:
		return s.root.MkdirAll(name, 0o777)
	case tar.TypeSymlink:
		return s.root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		f, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	}
	return fmt.Errorf("tar entries of type %q are not supported", header.Typeflag)
}
