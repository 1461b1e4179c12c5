package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A box runs scripts in sandboxes of one system.
type box struct {
	*System
	t    *testing.T
	spec Spec
	// dir holds everything that the test makes.
	dir string
}

func newBox(t *testing.T, system *System) *box {
	return newBoxUnder(t, system, os.TempDir())
}

func newBoxUnder(t *testing.T, system *System, parent string) *box {
	// The name is short, because sockets are made under it.
	b := &box{System: system, t: t, dir: must(os.MkdirTemp(parent, "_box"))}
	t.Cleanup(func() { os.RemoveAll(b.dir) })
	home, temp := b.mkdir("daemon/box/home"), b.mkdir("daemon/box/tmp")
	b.spec = Spec{Hidden: []string{b.path("daemon")}, Own: []string{home, temp}, Home: home, Temp: temp, Terminals: true}
	b.spec.OwnParent = b.path("daemon/box")
	return b
}

func (b *box) path(name string) string { return filepath.Join(b.dir, name) }

func (b *box) mkdir(name string) string {
	return must(b.path(name), os.MkdirAll(b.path(name), 0o700))
}

func (b *box) file(name string) string {
	b.mkdir(filepath.Dir(name))
	return must(b.path(name), os.WriteFile(b.path(name), []byte("planted"), 0o600))
}

func (b *box) listen(address string) string {
	listener := must(net.Listen("unix", address))
	b.t.Cleanup(func() { listener.Close() })
	return address
}

func (b *box) command(script, argument string) *exec.Cmd {
	b.t.Helper()
	cmd := exec.Command("sh", "-c", `try() { "$TRY" try "$@"; }; `+script, "sh", argument)
	cmd.Env = append(b.spec.Environment(), "PATH="+os.Getenv("PATH"), "TRY="+must(os.Executable()))
	if err := b.Confine(cmd, b.spec); err != nil {
		b.t.Fatal(err)
	}
	return cmd
}

// expect runs a script with one argument, and returns its output.
func (b *box) expect(success bool, script, argument string) string {
	b.t.Helper()
	cmd := b.command(script, argument)
	output, err := cmd.CombinedOutput()
	if (err == nil) != success || cmd.ProcessState.ExitCode() == setupFailed {
		b.t.Errorf("%s, with %q: error %v, want success %v:\n%s", script, argument, err, success, output)
	}
	return string(output)
}

func (b *box) allows(script, argument string) string {
	b.t.Helper()
	return b.expect(true, script, argument)
}

func (b *box) refuses(script, argument string) string {
	b.t.Helper()
	return b.expect(false, script, argument)
}

// TestContract holds every layer to the same promises. It does so with each
// version of Landlock that users' kernels have, up to this kernel's.
func TestContract(t *testing.T) {
	for _, m := range candidates() {
		if !m.Supervise {
			continue
		}
		versions := slices.DeleteFunc([]int{1, 2, 4, 8}, func(abi int) bool { return abi >= m.LandlockABI })
		for _, abi := range append(versions, m.LandlockABI) {
			m := mechanism{Layer: m.Layer, LandlockABI: abi, Supervise: true}
			t.Run(fmt.Sprintf("%s/abi%d", m.Layer, m.LandlockABI), func(t *testing.T) {
				t.Parallel()
				system, err := try(m)
				if err != nil && Detect().Layer == m.Layer && Detect().mechanism.Supervise {
					t.Fatal(err)
				} else if err != nil {
					t.Skipf("this machine lacks the layer: %v", err)
				}
				if system.Unconfined != "" || system.noEgress != "" {
					t.Fatalf("the probe found: %s %s", system.Unconfined, system.noEgress)
				}
				for name, test := range map[string]func(*box){
					"files": testFiles, "sockets": testSockets, "processes": testProcesses,
					"ending": testEnding, "programs": testPrograms, "egress": testEgress,
				} {
					t.Run(name, func(t *testing.T) { test(newBox(t, system)) })
				}
				// Users' files are not under /tmp, which a new root treats differently.
				t.Run("files outside tmp", func(t *testing.T) { testFiles(newBoxUnder(t, system, must(os.Getwd()))) })
			})
		}
	}
}

const read, write = `cat "$1"`, `echo x >>"$1"`

func testFiles(b *box) {
	readable, writable, outside := b.file("read/file"), b.file("write/file"), b.file("outside/file")
	key, nested, hiddenFile := b.file("daemon/master.key"), b.file("write/a/b/keys/key"), b.file("read/config.json")
	viaLink := filepath.Join(b.path("link"), "file")
	must(0, os.Symlink(filepath.Dir(b.file("linked/file")), b.path("link")))
	must(0, os.Symlink(b.path("outside"), b.path("write/planted")))
	b.spec.Read = []string{b.path("read"), b.path("link"), b.path("daemon"), b.path("write/planted"), b.path("missing")}
	b.spec.Write = []string{b.path("write")}
	b.spec.Hidden = append(b.spec.Hidden, filepath.Dir(nested), hiddenFile)

	b.allows(read, "/etc/passwd")
	b.allows(read, readable)
	b.allows(read, viaLink)
	b.allows(write, writable)
	b.allows(`echo x >file && mkdir dir && mv file dir && mv dir "$TMPDIR"`, "")
	if b.mechanism.LandlockABI >= abiRename && !inPrivateDir(b.dir) {
		b.allows(`echo x >file && ln file "$TMPDIR/file"`, "")
		b.refuses(`mv "$TMPDIR" "$TMPDIR.moved"`, "")
	}
	for _, path := range []string{outside, key, nested, hiddenFile} {
		b.refuses(`grep planted "$1"`, path)
	}
	b.refuses(`ln -s "$1" soft; cat soft`, key)
	b.refuses(`ln "$1" hard`, readable)
	b.refuses(`ls "$1" | grep master`, b.path("daemon"))
	b.refuses(`cat "/proc/$PPID/root$1"`, outside)
	b.refuses(`try truncate "$1" || try open-empty "$1"`, readable)
	b.refuses(`rm -f "$1"`, readable)
	b.refuses(write, readable)
	b.refuses(write, outside)
	// Under /tmp, this makes a file in the sandbox's own /tmp.
	b.allows(write+"; true", b.path("daemon/box/new"))
	if _, err := os.Stat(b.path("daemon/box/new")); err == nil {
		b.t.Error("a file was made beside the sandbox's own directories")
	}
	// A renamed directory would not be hidden at the next start.
	b.refuses(`mv "$1/a" "$1/moved" || mv "$1/a/b" "$1/a/moved"; test -e "$1/moved/b/keys/key" -o -e "$1/a/moved/keys/key"`, b.path("write"))
	for _, path := range []string{readable, outside} {
		if content := string(must(os.ReadFile(path))); content != "planted" {
			b.t.Errorf("%s now holds %q", path, content)
		}
	}
}

func testSockets(b *box) {
	gateway := b.listen(filepath.Join(b.mkdir("daemon/run"), "s"))
	outside := b.listen(filepath.Join(b.mkdir("outside"), "s"))
	abstract := b.listen("@" + b.dir)
	datagrams := must(net.ListenPacket("unixgram", b.path("outside/log")))
	defer datagrams.Close()
	b.spec.Sockets = []string{filepath.Dir(gateway)}

	b.allows(`try dial "$1"`, gateway)
	b.allows(`exec 7<"$1"; try dial /proc/self/fd/7/s`, filepath.Dir(gateway))
	b.allows(`try own-socket relative && try own-socket "$TMPDIR/s" && try own-socket "$1-own"`, abstract)
	b.refuses(`rm "$1"`, gateway)
	b.refuses(`try dial "$1"`, abstract)
	b.refuses(`try io-uring -`, "")
	// Being able to read a directory gives no right to its sockets.
	for _, b.spec.Read = range [][]string{nil, {filepath.Dir(outside)}} {
		b.refuses(`try dial "$1"`, outside)
		b.refuses(`ln -sf "$1" link; try dial link`, outside)
		b.refuses(`try datagram "$1"`, b.path("outside/log"))
	}
}

func testProcesses(b *box) {
	other := exec.Command("sleep", "600")
	other.Env, other.SysProcAttr = []string{"SECRET=planted"}, &syscall.SysProcAttr{Setpgid: true}
	must(0, other.Start())
	defer other.Wait()         //nolint:errcheck // It is killed.
	defer other.Process.Kill() //nolint:errcheck // It is still running.
	pid := strconv.Itoa(other.Process.Pid)
	memory := must(unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600))
	defer unix.SysvShmCtl(memory, unix.IPC_RMID, nil) //nolint:errcheck // It exists.

	b.refuses(`kill -0 "$1"`, pid)
	b.refuses(`kill -0 "-$1"`, pid)
	b.refuses(`grep -s SECRET=planted /proc/[0-9]*/environ | grep -q .`, "")
	b.refuses(`try lower-limit "$1"`, pid)
	b.refuses(`try trace "$1"`, pid)
	b.refuses(`try attach-shm "$1"`, strconv.Itoa(memory))
	// The helper is the script's parent, and has rights that the sandbox lacks.
	b.refuses(`try trace $PPID || cat /proc/$PPID/environ || readlink /proc/$PPID/fd/2`, "")
	b.allows(`sleep 600 & kill $! && ! wait $!`, "")
	b.allows(`mkfifo up; setsid sh -c 'echo >up; sleep 600' & cat up && kill -9 -$!`, "")
	b.allows(`grep -q "CapEff:.0*$" /proc/self/status && grep -q "NoNewPrivs:.1" /proc/self/status`, "")
}

// testEnding starts a process that leaves its session and clears its environment.
// It holds the sandbox's stdout, whose end therefore shows that it has gone.
func testEnding(b *box) {
	for _, tt := range []struct {
		script string
		end    func(helper int)
		code   int
	}{
		{script: `exit 3`, end: func(int) {}, code: 3},
		{script: `exec sleep 600`, end: func(helper int) { must(0, syscall.Kill(-helper, syscall.SIGTERM)) }, code: 128 + 15},
		{script: `exec sleep 600`, end: func(helper int) { KillDescendants(helper) }, code: 128 + 9},
	} {
		cmd := b.command(`rm -f up; mkfifo up; (setsid env -i /bin/sh -c 'echo >up; exec sleep 600' &); cat up; `+tt.script, "")
		r, w, err := os.Pipe()
		cmd.Stdout = must(w, err)
		must(0, errors.Join(cmd.Start(), w.Close(), r.SetReadDeadline(time.Now().Add(time.Minute))))
		must(bufio.NewReader(r).ReadString('\n'))
		tt.end(cmd.Process.Pid)
		if _, err := io.ReadAll(r); err != nil {
			b.t.Fatalf("%s: a process is left: %v", tt.script, err)
		}
		r.Close()
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != tt.code {
			b.t.Errorf("%s: %v, want the code %d", tt.script, err, tt.code)
		}
	}
}

func testPrograms(b *box) {
	b.allows(`echo x >/dev/null && head -c1 /dev/urandom && echo x >/dev/stdout && try own-port 127.0.0.1:0`, "")
	if b.Layer != Namespaces {
		if !slices.ContainsFunc(b.Open, func(text string) bool { return strings.Contains(text, "/tmp is not writable") }) {
			b.t.Errorf("the report does not mention /tmp: %q", b.Open)
		}
		return
	}
	if len(b.Open) > 0 {
		b.t.Errorf("namespaces leave open: %q", b.Open)
	}
	name := filepath.Base(b.dir) + "-private"
	b.allows(`echo x >"/tmp/$1" && echo x >"/dev/shm/$1" && try own-socket /tmp/socket`, name)
	b.refuses(`test -e "/tmp/$1" -o -e "/dev/shm/$1"`, name)
	if _, err := os.Stat("/tmp/" + name); err == nil {
		b.t.Error("the sandbox wrote to the host's /tmp")
	}
	b.allows(`grep ":$(id -u):[0-9]*:[^:]*:$1:" /etc/passwd`, b.spec.Home)
	b.allows(`set -- /proc/[0-9]*; test $# = 2 && test "$(ls /dev/pts)" = ptmx`, "")
}

func testEgress(b *box) {
	serve := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
		b.t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	listed, unlisted := serve(), serve()
	site := must(newProbeSite())
	defer site.remove()
	b.allows(`try get "$1"`, unlisted)
	b.allows(`try echo "$1"`, site.UDP)

	b.spec.Egress = &Egress{Allow: []string{listed, site.UDP}, Setting: "the test's list"}
	b.allows(`try get "$1" && try get-by-proxy "$1" && test "$HTTPS_PROXY" = "$HTTP_PROXY"`, listed)
	b.allows(`try own-socket socket`, "")
	b.refuses(`try get "$1"`, unlisted)
	b.refuses(`try fast-open "$1"`, unlisted)
	b.refuses(`try echo "$1"`, site.UDP)
	b.expect(b.Layer == Namespaces, `try own-port 127.0.0.1:0`, "")
	want := fmt.Sprintf("sandbox: egress to %q was refused: to allow it, add it to the test's list", unlisted)
	if output := b.refuses(`try get-by-proxy "$1"`, unlisted); !strings.Contains(output, want) {
		b.t.Errorf("the refusal was logged as %q, want %q", output, want)
	}

	b.spec.Egress.Allow, b.spec.Egress.Listeners = []string{}, 2
	b.allows(`try provided-port ""`, "")
	b.refuses(`try get "$1" || try get-by-proxy "$1"`, listed)
}

// The probe must notice a sandbox that confines nothing, or its reports would be worthless.
func TestProbeFindsWhatIsOpen(t *testing.T) {
	system := must(try(mechanism{Layer: None}))
	for _, c := range checks {
		if c.kind == promise && !strings.Contains(system.Unconfined, c.finding) {
			t.Errorf("the probe missed that %s", c.finding)
		}
	}
	err := system.Confine(exec.Command("true"), Spec{Egress: &Egress{Setting: "the list"}})
	if err == nil || !strings.Contains(err.Error(), "the list cannot be enforced on this machine, because ") {
		t.Errorf("a limit on the network was accepted: %v", err)
	}
}

func TestOldLandlockAloneIsUnconfined(t *testing.T) {
	if candidates()[0].LandlockABI == 0 {
		t.Skip("this kernel has no Landlock")
	}
	system := choose([]mechanism{{Layer: Landlock}, {Layer: Landlock, LandlockABI: 1}})
	for _, want := range []string{"Unix sockets outside", "other processes can be signalled"} {
		if system.Layer != Landlock || !strings.Contains(system.Unconfined, want) || strings.Contains(system.Unconfined, "files") {
			t.Errorf("got %+v, want it to say only such things as %q", system, want)
		}
	}
	if system := choose([]mechanism{{Layer: Landlock}}); system.Layer != None || !strings.Contains(system.Unconfined, "does not have it") {
		t.Errorf("without Landlock: %+v", system)
	}
}

func TestLimits(t *testing.T) {
	b := newBox(t, Detect())
	b.spec.Limits = Limits{MemoryBytes: 64 << 20, CPUs: 0.5, Processes: 40}
	if reason := b.Unapplied(b.spec.Limits); reason != "" {
		b.allows("true", "")
		t.Skip(reason)
	}
	dir := strings.TrimSpace(b.allows(`echo "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)"`, ""))
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("%s outlived its sandbox", dir)
	}
	const enter = `cd "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)"; `
	if got := b.allows(enter+`cat memory.max cpu.max pids.max`, ""); got != "67108864\n50000 100000\n40\n" {
		t.Errorf("the limits are %q", got)
	}
	b.refuses(enter+`echo max >pids.max || echo 0 >../cgroup.procs`, "")
	const spawn = `for i in $(seq "$1"); do sleep 600 & done`
	b.allows(spawn, "10")
	b.refuses(spawn, "50")
	const allocate = `dd if=/dev/zero of=/dev/null count=1 bs="$1"`
	b.allows(allocate, "8M")
	b.refuses(allocate, "128M")
}
