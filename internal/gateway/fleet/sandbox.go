package fleet

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/patchbay/patchbay/internal/base/subpath"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/workspace/drivers/hostdir"
)

// A sandboxLauncher runs one instance on the daemon's own machine, in a sandbox.
type sandboxLauncher struct {
	fleet *Fleet
	// user is whose instance it is, or empty if it is everyone's. Each user gets
	// another home, because a server may keep a credential there.
	user string
	// workspace, if it is set, is the id of the workspace that is the instance's
	// project. Programs run what they find in their directory, such as git's hooks
	// and node_modules, so outside a sandbox the instance would be a way out of that workspace.
	workspace string
	// inspecting says that nobody has approved the entry yet.
	inspecting bool
}

// sandboxDir returns the directory that holds the homes of a sandboxed server.
func (f *Fleet) sandboxDir(serverID string) string { return filepath.Join(f.home, "servers", serverID) }

// RemoveSandboxFiles deletes the homes and caches of a server that has been
// removed, as soon as its processes have ended.
func (s *Server) RemoveSandboxFiles() { s.removeOnceStopped(s.fleet.sandboxDir(s.ID)) }

// removeOnceStopped deletes a directory as soon as the processes that are now stopping have ended.
func (s *Server) removeOnceStopped(dir string) {
	s.mu.Lock()
	stopping := maps.Clone(s.stopping)
	s.mu.Unlock()
	s.fleet.background.Go(func() {
		for _, stopped := range stopping {
			<-stopped
		}
		if err := hostdir.Dir(dir).Remove(); err != nil {
			slog.Warn("could not delete a sandbox's files", "server", s.Name, "error", err)
		}
	})
}

func (l sandboxLauncher) prepare(spec *upstream.Spec, request launchRequest) {
	choseDirectory := spec.Entry.Cwd != "" && request.project == ""
	l.fleet.host.prepare(spec, request)
	spec.Spawn = func(ctx context.Context, entry config.Server, stderr io.Writer) (upstream.Process, error) {
		system := sandbox.Detect()
		if err := l.checkSystem(ctx, system, entry); err != nil {
			return upstream.Process{}, err
		}
		box, err := l.describe(entry, request)
		if err != nil {
			return upstream.Process{}, err
		}
		return l.fleet.host.processes.SpawnWith(entry, stderr, func(cmd *exec.Cmd) error {
			if !filepath.IsAbs(cmd.Path) {
				cmd.Path = filepath.Join(cmd.Dir, cmd.Path)
			}
			box.Read = append(box.Read, cmd.Path)
			if !box.CanRead(cmd.Dir) {
				if choseDirectory && !l.inspecting {
					return fmt.Errorf(`its sandbox cannot read its "cwd", %s; add that to "sandbox.read" or "sandbox.write"`, cmd.Dir)
				}
				cmd.Dir = box.Home
			}
			// Of two variables of one name the later counts, so the entry's own still do.
			cmd.Env = append(cmd.Env, box.Environment()...)
			for name, value := range entry.Env {
				cmd.Env = append(cmd.Env, name+"="+string(value))
			}
			return system.Confine(cmd, box)
		})
	}
}

// checkSystem refuses to run a server in a sandbox that would not hold. One
// whose entry asks for none may go ahead where an admin has accepted that this machine has none.
func (l sandboxLauncher) checkSystem(ctx context.Context, system *sandbox.System, entry config.Server) error {
	if system.Unconfined == "" {
		return nil
	}
	if !l.inspecting && entry.Sandbox.IsOn() {
		return fmt.Errorf(`it cannot be sandboxed: %s. To run it anyway, take "sandbox" out of its entry`, system.Unconfined)
	}
	allowed, err := l.fleet.db.UnconfinedAllowed(ctx, "local")
	if err == nil && !allowed {
		err = fmt.Errorf(`it cannot be sandboxed: %s. To accept that, run "patchbay workspaces allow-unconfined"`, system.Unconfined)
	}
	return err
}

// describe makes the instance's own directories, and returns its sandbox. entry has its variables expanded.
func (l sandboxLauncher) describe(entry config.Server, request launchRequest) (sandbox.Spec, error) {
	own := filepath.Join(l.fleet.sandboxDir(request.server.ID), l.directoryName())
	box := sandbox.Spec{
		Home:      filepath.Join(own, "home"),
		Temp:      filepath.Join(own, "tmp"),
		OwnParent: own,
		Hidden:    l.fleet.secretFiles(request),
	}
	box.Own = []string{box.Home, box.Temp}
	if err := errors.Join(os.MkdirAll(box.Home, 0o700), os.MkdirAll(box.Temp, 0o700)); err != nil {
		return box, err
	}
	if grant := entry.Sandbox; grant.IsOn() {
		box.Read, box.Write = absolute(grant.Read, request.dir), absolute(grant.Write, request.dir)
		if grant.Egress != nil {
			box.Egress = &sandbox.Egress{Allow: grant.Egress, Setting: fmt.Sprintf(`"sandbox.egress" in the entry of %s`, request.server.Name)}
		}
	} else if l.workspace != "" {
		box.Read = filesAmong(entry.Args, request.server.Entry.Args)
	} else if !holdsUserHome(entry.Cwd) {
		// This is the inspection of an entry that would run without a sandbox, and its files are likely here.
		box.Read = []string{entry.Cwd}
	}
	if l.workspace != "" {
		box.Own = append(box.Own, request.dir) // It lies in the daemon's home, which is hidden.
	} else if entry.Share == config.ShareProject && !holdsUserHome(request.dir) {
		// A client that was started in the user's home names all of that as its project.
		box.Write = append(box.Write, request.dir)
	}
	if l.inspecting {
		box.Read, box.Write = slices.Concat(box.Read, box.Write), nil
	}
	return box, nil
}

func (l sandboxLauncher) directoryName() string {
	switch {
	case l.inspecting:
		return "inspection"
	case l.workspace != "":
		return "workspace-" + l.workspace
	case l.user == "":
		return "shared"
	}
	return fmt.Sprintf("user-%.8x", sha256.Sum256([]byte(l.user)))
}

// filesAmong returns the arguments that name a file by its full path, as that
// of an interpreter names its script. One that a variable filled in does not
// count, since it could lead to a link that a workspace made.
func filesAmong(args, written []config.Text) (files []string) {
	for _, arg := range args {
		info, err := os.Stat(string(arg))
		if err == nil && info.Mode().IsRegular() && filepath.IsAbs(string(arg)) && slices.Contains(written, arg) {
			files = append(files, string(arg))
		}
	}
	return files
}

// secretSources say where the secrets are that sandboxed servers must not read.
type secretSources struct {
	configFile string
	// withEnvFile are the approved servers that have an "envFile".
	withEnvFile []Definition
}

// noteSecretSources must come before any of these servers starts.
func (f *Fleet) noteSecretSources(cfg *config.Config, definitions []Definition) {
	f.secretSources.Store(&secretSources{
		configFile:  cfg.Path,
		withEnvFile: slices.DeleteFunc(slices.Clone(definitions), func(d Definition) bool { return d.Entry.EnvFile == "" || d.Quarantined }),
	})
}

// secretFiles lists the daemon's home and configuration, and the envFile of every other server.
func (f *Fleet) secretFiles(request launchRequest) []string {
	sources := f.secretSources.Load()
	paths := []string{f.home, sources.configFile}
	for _, other := range sources.withEnvFile {
		if other.ID == request.server.ID {
			continue
		}
		paths = append(paths, envFileOf(launchRequest{server: &other, dir: other.Dir}))
		if other.Entry.FollowsProject() && request.project != "" {
			paths = append(paths, envFileOf(launchRequest{server: &other, dir: request.project, project: request.project}))
		}
	}
	return paths
}

// envFileOf returns the path of the "envFile" of one instance of a server.
func envFileOf(request launchRequest) string {
	d := request.server
	paths := config.Server{EnvFile: d.Entry.EnvFile, Cwd: d.Entry.Cwd}
	// With a variable that is not set, the server does not start and the path names no file.
	paths, _ = paths.Expand(d.Alias, config.Values{Env: config.LookupEnv, Dir: request.dir})
	return absolute([]string{paths.EnvFile}, workingDirectory(paths.Cwd, request))[0]
}

// absolute takes the relative ones among paths from dir. An empty path, which is
// what an optional variable may leave, stays empty and so grants nothing.
func absolute(paths []string, dir string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		if path != "" && !filepath.IsAbs(path) {
			paths[i] = filepath.Join(dir, path)
		}
	}
	return paths
}

// holdsUserHome reports whether dir is the user's home, or a directory above it.
func holdsUserHome(dir string) bool {
	dir, dirErr := filepath.EvalSymlinks(dir)
	home, homeErr := filepath.EvalSymlinks(textfile.ExpandHome("~"))
	return dirErr == nil && homeErr == nil && subpath.Within(home, dir)
}
