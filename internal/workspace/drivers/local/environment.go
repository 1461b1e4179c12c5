package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/workspace"
)

// inherited are the daemon's variables that a workspace gets, besides LC_*.
var inherited = []string{
	"LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "SYSTEMROOT", "COMSPEC", "PATHEXT",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"GOROOT", "JAVA_HOME",
}

// toolchains maps directories in the user's home where version managers keep
// compilers and interpreters to the variable, if any, by which they find them
// under another HOME.
var toolchains = map[string]string{
	".asdf": "ASDF_DATA_DIR", ".pyenv": "PYENV_ROOT", ".rbenv": "RBENV_ROOT", ".rustup": "RUSTUP_HOME",
	".volta": "VOLTA_HOME", ".local/share/mise": "MISE_DATA_DIR",
	".nvm/versions": "", ".sdkman/candidates": "", ".local/share/fnm": "", ".local/share/uv/python": "",
	".local/share/uv/tools": "", ".local/share/pipx": "", ".local/share/claude/versions": "", ".local/lib": "",
	".npm-global/lib": "", ".bun/install/global": "", "sdk": "", "miniconda3": "", "miniforge3": "", "anaconda3": "",
}

// toolchain returns where one of the toolchains is: its variable may have moved it.
func toolchain(home, name string) string {
	return cmp.Or(os.Getenv(toolchains[name]), filepath.Join(home, name))
}

// environment is the whole environment of a workspace's agent.
func (d *Driver) environment(spec workspace.Spec) []string {
	dir := d.dir(spec)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains(inherited, name) && !strings.HasPrefix(name, "LC_")
	})
	if home, err := os.UserHomeDir(); err == nil {
		for name, variable := range toolchains {
			if _, err := os.Stat(toolchain(home, name)); err == nil && variable != "" {
				env = append(env, variable+"="+toolchain(home, name))
			}
		}
	}
	return append(env,
		"PATH="+os.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(d.Executable),
		"HOME="+dir.Home(), "USERPROFILE="+dir.Home(),
		"TMPDIR="+dir.Temp(), "TEMP="+dir.Temp(), "TMP="+dir.Temp(),
		// A home kept under git must not pass for the workspace's repository.
		"GIT_CEILING_DIRECTORIES="+string(dir),
		"PATCHBAY_URL=unix://"+d.Gateway,
		workspace.IDVariable+"="+spec.ID,
	)
}
