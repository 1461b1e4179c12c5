package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// A rig starts and stops the processes under measurement.
type rig struct {
	ctx           context.Context
	dir, patchbay string
	running       []*exec.Cmd
}

// A gateway is Patchbay or the relay.
type gateway struct {
	pid                int
	url, token, prefix string
	home               string
}

type entry struct {
	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	URL     string   `json:"url,omitempty"`
}

func commandEntry(argv []string) entry { return entry{Command: argv[0], Args: argv[1:]} }

func self() string {
	path, _ := os.Executable() // Starting it reports a failure.
	return path
}

func server(tools int) []string { return []string{self(), "server", strconv.Itoa(tools)} }

// start runs the command that argv gives for a free address, until stopAll. It
// returns once a GET of ready is answered with anything but 503.
func (r *rig) start(ready string, env []string, argv func(address string) []string) (*gateway, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := l.Addr().String()
	l.Close()
	args := argv(address)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.running = append(r.running, cmd)
	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	for wake.Sleep(ctx, 20*time.Millisecond) {
		if resp, err := http.Get("http://" + address + ready); err == nil {
			resp.Body.Close()
			if resp.StatusCode != http.StatusServiceUnavailable {
				return &gateway{pid: cmd.Process.Pid, url: "http://" + address}, nil
			}
		}
	}
	return nil, fmt.Errorf("%s did not become ready", args[1])
}

func (r *rig) stopAll() {
	for _, cmd := range r.running {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have failed already.
		_ = cmd.Wait()
	}
	r.running = nil
}

// startPatchbay runs it on its defaults: with a token and the activity log.
func (r *rig) startPatchbay(copies int, e entry, rules ...config.Rule) (*gateway, error) {
	home, err := os.MkdirTemp(r.dir, "home")
	if err != nil {
		return nil, err
	}
	servers := map[string]entry{}
	for i := range copies {
		servers[fmt.Sprint("s", i)] = e
	}
	configuration := wire.Object{wire.Field("mcpServers", wire.Marshal(servers)), wire.Field("rules", wire.Marshal(rules))}
	if err := os.WriteFile(filepath.Join(home, "config.json"), configuration.Raw(), 0o600); err != nil {
		return nil, err
	}
	g, err := r.start("/readyz", []string{"PATCHBAY_HOME=" + home}, func(address string) []string {
		return []string{r.patchbay, "serve", "--quiet", "--listen", address}
	})
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(filepath.Join(home, "admin.token"))
	g.url, g.token, g.prefix = g.url+"/mcp/all", strings.TrimSpace(string(token)), "s0__"
	g.home = home
	return g, err
}

func (r *rig) startRelay(upstream ...string) (*gateway, error) {
	return r.start("/", nil, func(address string) []string { return append([]string{self(), "relay", address}, upstream...) })
}

func (r *rig) startHTTPServer() (string, error) {
	g, err := r.start("/", nil, func(address string) []string { return append(server(2), address) })
	if err != nil {
		return "", err
	}
	return g.url, nil
}

// stat returns a numbered field of /proc/PID/stat.
func (g *gateway) stat(field int) (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", g.pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), ") ")
	return strconv.ParseFloat(strings.Fields(rest)[field-3], 64)
}

// cpuMicros returns the process's own user and system time, without children.
func (g *gateway) cpuMicros() (float64, error) {
	const microsPerTick = 10_000
	user, err1 := g.stat(14)
	system, err2 := g.stat(15)
	return (user + system) * microsPerTick, errors.Join(err1, err2)
}

// privateMB returns a process's anonymous memory. Unlike its resident size, that does not grow with the program's file.
func privateMB(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	kib, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	size, err := strconv.ParseFloat(kib, 64)
	return size / 1024, err
}
