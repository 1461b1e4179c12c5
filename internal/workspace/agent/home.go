package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// CachesVariable names the directory that holds a workspace's caches. Its driver sets it.
const CachesVariable = "PATCHBAY_CACHES"

// PrepareHome implements AgentService. The agent does this, and not the driver,
// because the workspace may have left links in its home and among its caches.
func (s *Server) PrepareHome(_ context.Context, req *agentv1.PrepareHomeRequest) (*agentv1.PrepareHomeResponse, error) {
	if s.secretHash == "" {
		return nil, errorf(connect.CodeFailedPrecondition, "a standalone agent has no home of its own")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	resp := &agentv1.PrepareHomeResponse{CachePaths: map[string]string{}}
	gitConfig := filepath.Join(home, ".gitconfig")
	if _, err := os.Lstat(gitConfig); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(gitConfig, []byte(req.GitConfig), 0o644); err != nil {
			resp.Problems = append(resp.Problems, "Git was not configured: "+err.Error())
		}
	}
	for _, cache := range req.Caches {
		if path, err := prepareCache(home, cache); err != nil {
			resp.Problems = append(resp.Problems, fmt.Sprintf("The cache %s is not in use: %v", cache.Name, err))
		} else {
			resp.CachePaths[cache.Name] = path
		}
	}
	return resp, nil
}

// prepareCache makes a cache's directory and its link, and returns the directory.
func prepareCache(home string, cache *agentv1.Cache) (string, error) {
	caches := os.Getenv(CachesVariable)
	if caches == "" {
		return "", errors.New("the driver gave the workspace no place for caches")
	}
	dir := filepath.Join(caches, cache.Name)
	if err := os.MkdirAll(dir, 0o777); err != nil || cache.Link == "" {
		return dir, err
	}
	link := filepath.Join(home, cache.Link)
	if target, _ := os.Readlink(link); target == dir {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o777); err != nil {
		return "", err
	}
	return dir, os.Symlink(dir, link)
}
