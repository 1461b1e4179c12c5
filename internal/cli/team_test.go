package cli

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestBackupAndRestore(t *testing.T) {
	file := filepath.Join(t.TempDir(), "backup")
	old := startDaemonFor(t, "{}")
	expect(t, 0, append(words("servers add s --env A=b --"), fake.Script{}.Command()...))
	expect(t, 0, []string{"backup", file}, "master key")
	expect(t, 1, []string{"backup", file}, "exists")
	expect(t, 0, words("servers remove s"))
	expect(t, 0, words("users create later"))
	expect(t, 1, []string{"restore", file}, "--force")
	expect(t, 1, []string{"restore", "--force", old.Options.Home.Path("config.json")}, "cannot be read as a backup")
	expect(t, 1, words("restore --force -"), "not a backup")
	expect(t, 0, []string{"restore", "--force", file})
	expect(t, 0, words("users create later"))

	d := startDaemonFor(t, "{}")
	expect(t, 1, []string{"restore", file}, "--master-key", "Nothing was changed")
	expect(t, 0, []string{"restore", file, "--master-key", old.Options.Home.Path("master.key")})
	for range 2 {
		d.SignIn(d.Options.Home)
		d.Await("s", "ready")
		expect(t, 0, words("tools call s__do"), `"A":"b"`)
		d.Restart()
	}
}

func TestLogin(t *testing.T) {
	plain, provider := startDaemonFor(t, "{}"), ssotest.New(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	team := daemontest.Start(t, "{}", func(o *daemon.Options) {
		l.Close()
		o.Listen, o.PublicURL = l.Addr().String(), "http://"+l.Addr().String()
		o.OIDC = sso.Settings{Issuer: provider.URL, ClientID: "patchbay", AdminGroups: []string{"ops"}, MemberGroups: []string{"eng"}}
	})
	login := func(groups ...string) string {
		provider.AtKeyboard.Store(&ssotest.Person{Subject: "1", Username: "ada", Groups: groups})
		output, stderr := io.Pipe()
		go func() {
			Run(t.Context(), []string{"login", "--no-browser", team.Base}, nil, io.Discard, stderr)
			stderr.Close()
		}()
		var last string
		for lines := bufio.NewScanner(output); lines.Scan(); {
			last = strings.TrimSpace(lines.Text())
			if strings.HasPrefix(last, team.Base) {
				jar, _ := cookiejar.New(nil)
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, last, nil)
				resp, err := (&http.Client{Jar: jar}).Do(req)
				if err != nil {
					t.Fatal(err)
				}
				resp.Body.Close()
			}
		}
		return last
	}
	expect(t, 2, words("login"), "address")
	expect(t, 1, []string{"login", plain.Base}, "--with-token")
	if said := login("sales"); !strings.Contains(said, "none of the groups") {
		t.Error(said)
	}
	if said := login("ops"); !strings.Contains(said, "as ada (admin)") {
		t.Error(said)
	}
	if info, err := os.Stat(plain.Options.Home.Path(loginFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the login is kept as %v, %v", info, err)
	}
	expect(t, 0, words("tokens list"), "patchbay login")
	expect(t, 0, words("status"), team.Base)
	// A path of this machine means nothing to the team's daemon.
	expect(t, 0, words("servers add there --lazy -- ./team_test.go"))
	expect(t, 0, words("servers quarantine there"))
	if _, review := team.Do(http.MethodGet, api.Prefix+"/servers/there/diff", ""); !strings.Contains(review, "team_test.go") ||
		strings.Contains(review, "cwd") {
		t.Errorf("the entry is %s", review)
	}
	expect(t, 0, words("logout"))
	expect(t, 0, words("status"), plain.Base)

	// Only this machine's daemon is stopped without being named.
	login("ops")
	plain.Shutdown()
	expect(t, 0, words("stop"), "not running")
	expect(t, 0, words("status"), team.Base)
}
