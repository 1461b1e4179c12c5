package sandbox

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
)

const (
	// helperName and probeName are the values of argv[0] under which this program is the helper or the probe.
	helperName = "patchbay-sandbox"
	probeName  = "patchbay-sandbox-probe"

	// planVariable holds the helper's plan, as JSON.
	planVariable = "PATCHBAY_SANDBOX_PLAN"
	// insidePrefix marks the helper's variables that make up the command's environment.
	insidePrefix = "INSIDE_"

	// setupFailed is the helper's exit code if the command could not be started.
	setupFailed = 125
)

// init takes over a process that was started as the helper or the probe. Doing it
// here, rather than in main, means that no program can call Confine and then
// forget to play the helper.
func init() {
	if len(os.Args) == 0 {
		return
	}
	var run func() (exitCode int, err error)
	switch os.Args[0] {
	case helperName:
		run = helperMain
	case probeName:
		run = probeMain
	default:
		return
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		code = setupFailed
	}
	syscall.Exit(code) // Unlike os.Exit, it runs no exit hooks, which belong to a program that has not started.
}

func helperMain() (exitCode int, err error) {
	var p plan
	if err := json.Unmarshal([]byte(os.Getenv(planVariable)), &p); err != nil {
		return 0, fmt.Errorf("read the plan: %w", err)
	}
	return p.run()
}

// environment returns the command's environment. proxy is where the egress proxy
// listens, or nil if there is none.
func (p *plan) environment(proxy net.Listener) []string {
	var env []string
	for _, entry := range os.Environ() {
		if entry, ok := strings.CutPrefix(entry, insidePrefix); ok {
			env = append(env, entry)
		}
	}
	// Java ignores HOME and TMPDIR, and only namespaces can change what it uses instead.
	hasJavaOptions := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "JAVA_TOOL_OPTIONS=") })
	if (p.Layer == Landlock || p.Layer == Seatbelt) && !hasJavaOptions && p.Home != "" && p.Temp != "" {
		env = append(env, fmt.Sprintf(`JAVA_TOOL_OPTIONS=-Duser.home="%s" -Djava.io.tmpdir="%s"`, p.Home, p.Temp))
	}
	if proxy == nil {
		return env
	}
	env = slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"}, strings.ToUpper(name))
	})
	url, direct := "http://"+proxy.Addr().String(), "localhost,127.0.0.1,::1"
	return append(env,
		"HTTP_PROXY="+url, "http_proxy="+url,
		"HTTPS_PROXY="+url, "https_proxy="+url,
		"NO_PROXY="+direct, "no_proxy="+direct,
		"NODE_USE_ENV_PROXY=1", // Without it, Node's fetch ignores the variables above.
	)
}
