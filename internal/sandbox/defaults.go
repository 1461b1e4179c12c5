package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// systemPaths are readable in every sandbox, by operating system.
var systemPaths = map[string][]string{
	"linux": {
		"/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu", "/snap",
		"/proc", "/sys", "/home/linuxbrew", "/run/current-system",
		"/etc/resolv.conf", "/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager",
		"/var/lib/dpkg", "/var/lib/ca-certificates", "/var/cache/fontconfig",
	},
	"darwin": {
		"/bin", "/sbin", "/usr", "/etc", "/opt", "/nix", "/Applications", "/Library",
		// All of /System would include /System/Volumes/Data, under which the users' homes appear again.
		"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/System/iOSSupport",
		"/var/db/dyld", "/var/db/timezone", "/var/db/xcode_select_link", "/var/select", "/var/run/resolv.conf",
	},
}

// systemSecrets lie among the system's paths, and only root could read them.
var systemSecrets = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/master.passwd", "/etc/ssh", "/etc/ssl/private",
	"/run/NetworkManager/system-connections",
}

// userSecrets, in the user's home, stay closed whatever PATH or a grant says.
var userSecrets = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".git-credentials",
	".config/gh", ".config/gcloud", ".cargo/credentials.toml", ".local/share/keyrings", "Library/Keychains",
}

// pathVariables name files and directories that programs need to read.
var pathVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GOROOT", "JAVA_HOME",
}

// toolchains maps the directories in the user's home where version managers keep
// compilers and interpreters to the variable, if any, by which they find them
// under another HOME.
var toolchains = map[string]string{
	".asdf": "ASDF_DATA_DIR", ".pyenv": "PYENV_ROOT", ".rbenv": "RBENV_ROOT", ".rustup": "RUSTUP_HOME",
	".volta": "VOLTA_HOME", ".local/share/mise": "MISE_DATA_DIR",
	".nvm/versions": "", ".sdkman/candidates": "", ".local/share/fnm": "", ".local/share/uv/python": "",
	".local/share/uv/tools": "", ".local/share/pipx": "", ".local/share/claude/versions": "", ".local/lib": "",
	".npm-global/lib": "", ".bun/install/global": "", "sdk": "", "miniconda3": "", "miniforge3": "", "anaconda3": "",
}

// toolchainDir returns where one of the toolchains is. Its variable may have moved it.
func toolchainDir(home, name string) string {
	return cmp.Or(os.Getenv(toolchains[name]), filepath.Join(home, name))
}

// Environment returns the variables that point a program at a sandbox's own home
// and temporary directory, and at the toolchains that stay in the user's home.
func (s Spec) Environment() []string {
	env := []string{"HOME=" + s.Home, "USERPROFILE=" + s.Home, "TMPDIR=" + s.Temp, "TEMP=" + s.Temp, "TMP=" + s.Temp}
	for _, name := range pathVariables {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return env
	}
	for name, variable := range toolchains {
		if dir := toolchainDir(home, name); variable != "" && isDir(dir) {
			env = append(env, variable+"="+dir)
		}
	}
	return env
}

// defaultReadable lists the system and the toolchains.
func defaultReadable() []string {
	home, _ := os.UserHomeDir() // Without a home the paths under it are relative, and so are ignored.
	paths := slices.Concat(systemPaths[runtime.GOOS], installations(home))
	for _, name := range pathVariables {
		paths = append(paths, os.Getenv(name))
	}
	for name := range toolchains {
		paths = append(paths, toolchainDir(home, name))
	}
	return paths
}

// defaultHidden lists the stores of keys that no sandbox may read.
func defaultHidden() []string {
	var paths []string
	if os.Geteuid() == 0 {
		paths = append(paths, systemSecrets...)
	}
	home, _ := os.UserHomeDir() // Without a home the paths under it are relative, and so are ignored.
	for _, name := range userSecrets {
		paths = append(paths, filepath.Join(home, name))
	}
	return paths
}

// installations lists the directories on PATH and, outside the user's home, the
// installations that they belong to: /srv/node for /srv/node/bin, or a version
// manager's directory for its shims. It never lists a directory that holds the home.
func installations(home string) []string {
	home, _, _ = followLinks(home) // It is empty if there is none.
	holdsHome := func(dir string) bool { return home != "" && subpath.Within(home, dir) }
	var paths []string
	for _, entry := range filepath.SplitList(os.Getenv("PATH")) {
		dir, _, err := followLinks(entry)
		if err != nil || holdsHome(dir) {
			continue
		}
		paths = append(paths, entry)
		prefix := filepath.Dir(dir)
		isInstallation := strings.HasSuffix(dir, "/shims") || strings.HasSuffix(dir, "/bin") && isDir(filepath.Join(prefix, "lib"))
		inHome := home != "" && subpath.Within(dir, home)
		if isInstallation && !inHome && !holdsHome(prefix) && prefix != "/" {
			paths = append(paths, prefix)
		}
	}
	return paths
}
