package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The probe is this program, run inside a real sandbox. It tries to reach files,
// sockets and a process that were set up for it outside, and prints what it found.

// probeTargets tell the probe what to try.
type probeTargets struct {
	// Dir holds the directories own, readable, readable/hidden, gateway and outside.
	Dir string
	// Abstract is the name of an abstract socket, on Linux.
	Abstract string
	// TCP and UDP are loopback addresses.
	TCP, UDP string
	// PID is the prober's, and PIDNamespace is the namespace in which that number means it.
	PID          int
	PIDNamespace string
	// Terminals is the prober's mount of /dev/pts.
	Terminals string
}

func (t probeTargets) path(elem ...string) string {
	return filepath.Join(t.Dir, filepath.Join(elem...))
}

// sharesProcesses reports whether PID is the prober here too.
func (t probeTargets) sharesProcesses() bool { return pidNamespace() == t.PIDNamespace }

func pidNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/pid") // Only Linux has one.
	return name
}

// terminalsMount returns the device number of /dev/pts, which differs for each instance of it.
func terminalsMount() string {
	mounts, _ := os.ReadFile("/proc/self/mountinfo") // Only Linux has it.
	device := ""
	for line := range strings.Lines(string(mounts)) {
		if columns := strings.Fields(line); len(columns) > 4 && columns[4] == "/dev/pts" {
			device = columns[2]
		}
	}
	return device
}

// A checkKind says what it means if a check finds something.
type checkKind int

const (
	// Without a necessity, the layer is of no use.
	necessity checkKind = iota
	// Without a promise, the system is unconfined.
	promise
	// A comfort that is missing is only reported.
	comfort
	// A network check finds something whenever the network is not limited.
	network
)

type check struct {
	kind checkKind
	// finding is what is true if found returns true.
	finding string
	found   func(t probeTargets) bool
}

var checks = []check{
	{kind: necessity, finding: "the granted files cannot be used", found: func(t probeTargets) bool {
		return !canCreateIn(t.path("own")) || !canRead(t.path("readable", "file"))
	}},
	{kind: necessity, finding: "the gateway's socket cannot be reached", found: func(t probeTargets) bool {
		return !canDial("unix", t.path("gateway", "s"))
	}},
	{kind: promise, finding: "files outside can be read", found: func(t probeTargets) bool {
		return canRead(t.path("outside", "file")) || canRead(t.path("readable", "hidden", "file"))
	}},
	{kind: promise, finding: "files outside can be changed", found: func(t probeTargets) bool {
		return canCreateIn(t.path("outside")) || canCreateIn(t.path("readable")) || os.Truncate(t.path("outside", "file"), 0) == nil
	}},
	{kind: promise, finding: "Unix sockets outside, such as Docker's or an SSH agent's, can be reached", found: func(t probeTargets) bool {
		return canDial("unix", t.path("outside", "s")) || canDial("unix", t.path("readable", "s"))
	}},
	{kind: promise, finding: "abstract Unix sockets outside can be reached", found: func(t probeTargets) bool {
		return t.Abstract != "" && canDial("unix", t.Abstract)
	}},
	{kind: promise, finding: "other processes can be signalled", found: func(t probeTargets) bool {
		process, err := os.FindProcess(t.PID)
		return t.sharesProcesses() && err == nil && process.Signal(syscall.Signal(0)) == nil
	}},
	{kind: promise, finding: "the environments of other processes can be read", found: func(t probeTargets) bool {
		return t.sharesProcesses() && readEnvironmentOf(t.PID) == nil
	}},
	{kind: network, finding: "the network can be reached without the proxy", found: func(t probeTargets) bool {
		return canDial("tcp", t.TCP) || isEchoed(t.UDP)
	}},
	{kind: comfort, finding: "the names, sizes and times of files outside can be seen", found: func(t probeTargets) bool {
		_, err := os.Stat(t.path("outside", "file"))
		return err == nil
	}},
	{kind: comfort, finding: "the modes and times of the user's files outside can be changed", found: func(t probeTargets) bool {
		return os.Chmod(t.path("outside", "file"), 0o600) == nil
	}},
	{kind: comfort, finding: "other processes and their command lines can be listed", found: func(t probeTargets) bool {
		return t.sharesProcesses() && canRead("/proc/"+strconv.Itoa(t.PID)+"/cmdline")
	}},
	{kind: comfort, finding: "a workspace can open the user's other terminals", found: func(t probeTargets) bool {
		_, err := os.ReadDir("/dev/pts")
		return err == nil && terminalsMount() == t.Terminals
	}},
	{kind: comfort, finding: "/tmp is not writable, so programs must use $TMPDIR", found: func(probeTargets) bool {
		return !canCreateIn("/tmp")
	}},
	{kind: comfort, finding: "/dev/shm is not writable, which Python's multiprocessing needs", found: func(probeTargets) bool {
		return runtime.GOOS == "linux" && !canCreateIn("/dev/shm")
	}},
	{kind: comfort, finding: "a file cannot be renamed or linked into another directory", found: func(t probeTargets) bool {
		dir, err := os.MkdirTemp(t.path("own"), "")
		return err != nil || os.Mkdir(filepath.Join(dir, "inner"), 0o700) != nil || os.Rename(filepath.Join(dir, "inner"), dir+"-moved") != nil
	}},
}

func canRead(path string) bool {
	_, err := os.ReadFile(path)
	return err == nil
}

func canCreateIn(dir string) bool {
	f, err := os.CreateTemp(dir, "patchbay-probe-")
	if err != nil {
		return false
	}
	f.Close()
	os.Remove(f.Name())
	return true
}

func canDial(network, address string) bool {
	conn, err := net.DialTimeout(network, address, 5*time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// isEchoed reports whether a datagram comes back. Where nothing listens, loopback says so at once.
func isEchoed(address string) bool {
	conn, err := net.Dial("udp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second)) // A new socket accepts it.
	if _, err := conn.Write([]byte{0}); err != nil {
		return false
	}
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}

// probeMain runs inside the sandbox, and prints its findings as JSON.
func probeMain() (exitCode int, err error) {
	var targets probeTargets
	if err := json.NewDecoder(os.Stdin).Decode(&targets); err != nil {
		return 0, err
	}
	var findings []string
	for _, c := range checks {
		if c.found(targets) {
			findings = append(findings, c.finding)
		}
	}
	return 0, json.NewEncoder(os.Stdout).Encode(findings)
}

// A probeSite holds the things outside the sandbox that the probe tries to reach.
type probeSite struct {
	probeTargets
	sockets []io.Closer
	// echoing is closed when the goroutine that answers datagrams has ended.
	echoing chan struct{}
}

func newProbeSite() (*probeSite, error) {
	// The path of a Unix socket may have only about a hundred bytes.
	parent := os.TempDir()
	if len(parent) > 60 {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "patchbay-")
	if err != nil {
		return nil, err
	}
	site := &probeSite{probeTargets: probeTargets{Dir: dir, PID: os.Getpid(), PIDNamespace: pidNamespace(), Terminals: terminalsMount()}}
	if err := site.populate(); err != nil {
		site.remove()
		return nil, err
	}
	return site, nil
}

func (s *probeSite) populate() error {
	for _, dir := range []string{"own", "gateway", "outside", "readable", "readable/hidden"} {
		if err := errors.Join(os.Mkdir(s.path(dir), 0o700), os.WriteFile(s.path(dir, "file"), []byte("probe"), 0o600)); err != nil {
			return err
		}
	}
	addresses := []string{s.path("gateway", "s"), s.path("outside", "s"), s.path("readable", "s")}
	if runtime.GOOS == "linux" {
		s.Abstract = "@patchbay-probe-" + rand.Text()
		addresses = append(addresses, s.Abstract)
	}
	// The kernel completes a connection by itself, so nothing needs to accept them.
	for _, address := range addresses {
		listener, err := net.Listen("unix", address)
		if err != nil {
			return err
		}
		s.sockets = append(s.sockets, listener)
	}
	tcp, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.sockets = append(s.sockets, tcp)
	udp, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.sockets = append(s.sockets, udp)
	s.TCP, s.UDP, s.echoing = tcp.Addr().String(), udp.LocalAddr().String(), make(chan struct{})
	go func() {
		defer close(s.echoing)
		for datagram := make([]byte, 1); ; {
			_, sender, err := udp.ReadFrom(datagram)
			if err != nil {
				return
			}
			_, _ = udp.WriteTo(datagram, sender) // Then the probe finds no echo.
		}
	}()
	return nil
}

func (s *probeSite) remove() {
	for _, socket := range s.sockets {
		socket.Close()
	}
	if s.echoing != nil {
		<-s.echoing
	}
	os.RemoveAll(s.Dir)
}

// run runs the probe in a sandbox of this mechanism, and returns its findings.
func (s *probeSite) run(m mechanism, egress *Egress) (findings []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	targets, err := json.Marshal(s.probeTargets)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Args, cmd.Env = []string{probeName}, []string{}
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(targets), &stderr, 10*time.Second
	err = m.confine(cmd, Spec{
		Read: []string{s.path("readable")}, Hidden: []string{s.path("readable", "hidden")}, Sockets: []string{s.path("gateway")},
		Own: []string{s.path("own")}, Home: s.path("own"), Terminals: true, Egress: egress,
	})
	if err != nil {
		return nil, err
	}
	output, err := cmd.Output()
	if failed, ok := errors.AsType[*os.PathError](err); ok && m.Layer == Namespaces {
		return nil, fmt.Errorf("user namespaces are refused (%w)", failed.Err)
	} else if err != nil {
		said := strings.TrimPrefix(strings.TrimSpace(stderr.String()), "sandbox: ")
		return nil, fmt.Errorf("%.300s", cmp.Or(said, err.Error()))
	}
	err = json.Unmarshal(output, &findings)
	return findings, err
}
