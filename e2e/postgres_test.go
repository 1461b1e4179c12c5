//go:build e2e

package e2e

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

// A postgres is a PostgreSQL server of the test's own, on loopback.
type postgres struct {
	t            testing.TB
	URL          string
	bin, dir     string
	address      string
	server       *exec.Cmd
	unprivileged *syscall.SysProcAttr
}

func startPostgres(t testing.TB) *postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(need(t, "initdb"))
	dir, tempErr := os.MkdirTemp("", "postgres")
	if err := errors.Join(err, tempErr); err != nil {
		t.Fatal(err)
	}
	p := &postgres{t: t, bin: filepath.Dir(initdb), dir: dir, address: freeAddress(t)}
	p.URL = "postgres://patchbay@" + p.address + "/postgres?sslmode=disable"
	t.Cleanup(func() {
		p.crash()
		os.RemoveAll(dir)
	})
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		const nobody = 65534
		p.unprivileged = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		err = os.Chown(dir, nobody, nobody)
	}
	if output, initErr := p.command("initdb", "--auth=trust", "--no-sync", "--username=patchbay", "--encoding=UTF8",
		"--no-locale").CombinedOutput(); errors.Join(err, initErr) != nil {
		t.Fatalf("initdb: %v: %s", errors.Join(err, initErr), output)
	}
	p.start()
	return p
}

func (p *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), append(args, "-D", p.dir)...)
	cmd.Dir, cmd.SysProcAttr = p.dir, p.unprivileged
	return cmd
}

// start needs no fsync, since only the server is ever killed, and not the machine.
func (p *postgres) start() {
	p.t.Helper()
	host, port, _ := net.SplitHostPort(p.address)
	p.server = p.command("postgres", "-h", host, "-p", port, "-k", "", "-F", "-c", "max_connections=300")
	if err := p.server.Start(); err != nil {
		p.t.Fatal(err)
	}
	daemontest.Eventually(p.t, "PostgreSQL answers", func() bool {
		conn, err := pgx.Connect(p.t.Context(), p.URL)
		return err == nil && conn.Close(p.t.Context()) == nil
	})
}

// crash stops the server without a checkpoint, so that it has to recover.
func (p *postgres) crash() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // It may have failed to start.
		_ = p.server.Wait()
		p.server = nil
	}
}

func TestStoreContractOnPostgreSQL(t *testing.T) {
	// Replicas rotate the master key only through their environment.
	suite := exec.Command("go", "test", "-vet=off", "-count=1", "-skip=^TestRotateFile$",
		"./store", "./store/vault", "./access/auth", "./access/review", "./chat", "./workspace")
	suite.Dir, suite.Env = "../internal", append(os.Environ(), storetest.ServerVariable+"="+startPostgres(t).URL)
	if output, err := suite.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestMigrationsOnPostgreSQL(t *testing.T) {
	url := startPostgres(t).URL
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if db, err := store.OpenPostgres(t.Context(), url); err != nil || db.Close() != nil {
				t.Errorf("one of several that start together: %v", err)
			}
		})
	}
	wg.Wait()
	storetest.Exec(t, url, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
	if _, err := store.OpenPostgres(t.Context(), url); err == nil || !strings.Contains(err.Error(), "upgrade Patchbay") {
		t.Errorf("a newer schema was opened with %v", err)
	}
}
