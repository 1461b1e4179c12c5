package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

var systemPaths = []string{
	"/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu", "/snap",
	"/proc", "/sys", "/home/linuxbrew", "/run/systemd/resolve", "/run/current-system", "/etc/resolv.conf",
	"/var/lib/dpkg", "/var/lib/ca-certificates", "/var/cache/fontconfig",
}

// systemSecrets are within reach only of a daemon that runs as root.
var systemSecrets = []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"}

// userSecrets, in the user's home, stay closed whatever PATH or a template says.
var userSecrets = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".git-credentials",
	".config/gh", ".config/gcloud", ".cargo/credentials.toml", ".local/share/keyrings",
}

// readable lists what a workspace may read: the system, toolchains and extra.
func (d *Driver) readable(extra []string) []string {
	home, _ := os.UserHomeDir()
	paths := slices.Concat(systemPaths, installed(home))
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GOROOT", "JAVA_HOME"} {
		paths = append(paths, os.Getenv(name))
	}
	for name := range toolchains {
		paths = append(paths, toolchain(home, name))
	}
	for _, path := range extra {
		paths = append(paths, textfile.ExpandHome(path))
	}

	private := append([]string{d.Root}, d.Private...)
	if os.Geteuid() == 0 {
		private = append(private, systemSecrets...)
	}
	for _, name := range userSecrets {
		private = append(private, filepath.Join(home, name))
	}
	private = resolved(private)

	allowed := []string{d.Executable}
	for _, path := range resolved(paths) {
		allowed = append(allowed, without(path, private)...)
	}
	return allowed
}

// installed lists the directories on PATH and, outside the user's home, the
// installations that they belong to, such as /srv/node for /srv/node/bin,
// or a version manager's for its shims.
func installed(home string) []string {
	var paths []string
	homes := resolved([]string{home})
	for _, dir := range resolved(filepath.SplitList(os.Getenv("PATH"))) {
		if slices.ContainsFunc(homes, func(home string) bool { return within(home, dir) }) {
			continue
		}
		paths = append(paths, dir)
		prefix := filepath.Dir(dir)
		_, noLib := os.Stat(filepath.Join(prefix, "lib"))
		installation := filepath.Base(dir) == "shims" || filepath.Base(dir) == "bin" && noLib == nil
		nearHome := slices.ContainsFunc(homes, func(home string) bool { return within(dir, home) || within(home, prefix) })
		if installation && !nearHome {
			paths = append(paths, prefix)
		}
	}
	return paths
}

// without returns paths that cover root except for what is private. Landlock
// has no way to deny a part of what it allows.
func without(root string, private []string) []string {
	if slices.ContainsFunc(private, func(p string) bool { return within(root, p) }) {
		return nil
	}
	if !slices.ContainsFunc(private, func(p string) bool { return within(p, root) }) {
		return []string{root}
	}
	var paths []string
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink { // a link is judged by where it leads
			paths = append(paths, without(filepath.Join(root, entry.Name()), private)...)
		}
	}
	return paths
}

// resolved returns the real paths of those that are absolute and exist.
func resolved(paths []string) []string {
	var found []string
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			found = append(found, path)
		}
	}
	return found
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
