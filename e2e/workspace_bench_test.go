//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func medianMS(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkWorkspaces measures through the MCP endpoint of a real daemon. It
// takes its own samples, so run it with -benchtime 1x.
func BenchmarkWorkspaces(b *testing.B) {
	const workspaces, commands = 50, 500
	s := workspaceSite(b, "{}")
	m := s.Modern("/mcp/all")
	call := func(tool, arguments string) {
		if text, failed := m.Call(tool, arguments); failed {
			b.Fatal(text)
		}
	}

	var ready, bare, inside []time.Duration
	for i := range workspaces {
		ready = append(ready, timed(func() { call("create_workspace", fmt.Sprintf(`{"name": "w%d"}`, i)) }))
	}
	pidFiles, _ := filepath.Glob(s.home.Path("workspaces", "*", "agent.pid"))
	if len(pidFiles) != workspaces {
		b.Fatalf("%d agents, want %d", len(pidFiles), workspaces)
	}
	var kib int
	for _, file := range pidFiles {
		pid, err := os.ReadFile(file)
		succeed(b, err)
		// The file names the sandbox's helper, whose only child is the agent.
		pids := []string{string(pid)}
		lists, _ := filepath.Glob("/proc/" + string(pid) + "/task/*/children")
		for _, list := range lists {
			children, err := os.ReadFile(list)
			succeed(b, err)
			pids = append(pids, strings.Fields(string(children))...)
		}
		for _, pid := range pids {
			rollup, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
			succeed(b, err)
			_, rest, _ := strings.Cut(string(rollup), "\nPss:")
			var n int
			_, err = fmt.Sscan(rest, &n)
			succeed(b, err)
			kib += n
		}
	}
	for range commands {
		bare = append(bare, timed(func() { succeed(b, exec.Command("sh", "-c", "true").Run()) }))
		inside = append(inside, timed(func() { call("workspace_exec", `{"workspace": "w0", "command": "true"}`) }))
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(ready), "ms/scratch-ready")
	b.ReportMetric(medianMS(bare), "ms/bare-sh")
	b.ReportMetric(medianMS(inside), "ms/exec")
	b.ReportMetric(float64(kib)/1024, "MiB/50-idle")
}

// BenchmarkWorkspaceCaches times the first `go test` of this project in two
// workspaces of the git template, one after the other. It builds the tests of package
// cli, which imports nearly all the others, and runs none. Run it with -benchtime 1x.
func BenchmarkWorkspaceCaches(b *testing.B) {
	repo, err := filepath.Abs("..")
	succeed(b, err)
	// The machine's own module cache stands in for the network, so that only local work is timed.
	modules, err := exec.Command("go", "env", "GOMODCACHE").Output()
	succeed(b, err)
	proxy := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(strings.TrimSpace(string(modules)), "cache", "download"))))
	defer proxy.Close()
	s := workspaceSite(b, "{}")
	var elapsed, processor [2]float64
	for i, name := range []string{"first", "second"} {
		s.run("workspaces", "create", name, "--repo", repo)
		test := "GOFLAGS=-modcacherw GOPROXY=" + proxy.URL + " go test -vet=off -run - ./internal/cli"
		script := `TIMEFORMAT="%R %U %S"; { time ` + test + ` >log 2>&1; } 2>&1 || cat log`
		var user, system float64
		output := s.run("workspaces", "exec", name, script)
		if _, err := fmt.Sscanf(output, "%f %f %f\n", &elapsed[i], &user, &system); err != nil || strings.Count(output, "\n") > 1 {
			b.Fatal(output)
		}
		processor[i] = user + system
		b.ReportMetric(elapsed[i], "s/"+name)
		b.ReportMetric(processor[i], "cpu-s/"+name)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(processor[1]/processor[0], "cpu-ratio")
}
