// Command bench measures Patchbay against a bare relay in the same run, on
// loopback. It reads /proc, so it needs Linux. The same program is the load,
// the relay and the upstream server.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/config"
)

var (
	rounds = flag.Int("rounds", 3, "alternating rounds, of which each ratio is the median")
	length = flag.Duration("length", 1500*time.Millisecond, "how long each side runs in a round")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch flag.Arg(0) {
	case "server":
		stop()
		err = runServer(flag.Args()[1:])
	case "relay":
		stop()
		err = runRelay(flag.Arg(1), flag.Args()[2:])
	default:
		err = measure(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "patchbay-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &rig{ctx: ctx, dir: dir, patchbay: filepath.Join(dir, "patchbay")}
	build := exec.CommandContext(ctx, "go", "build", "-o", r.patchbay, "github.com/patchbay/patchbay/cmd/patchbay")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	for _, part := range []func() error{r.overStdio, r.underRules, r.overHTTP, r.manyTools, r.throughBridge} {
		err := part()
		r.stopAll()
		if err != nil {
			return err
		}
	}
	return nil
}

// A comparison is one figure of one load, on Patchbay and on the relay.
type comparison struct {
	name   string
	load   load
	figure func(result) float64 // in microseconds
}

func cpu(r result) float64     { return r.cpuPerCall }
func latency(r result) float64 { return r.median }

func calls(title string, modern bool) []comparison {
	echo := load{method: "tools/call", tool: "echo", arguments: `{"text":"hello"}`, expect: "hello", modern: modern, callers: 1}
	crowd := echo
	crowd.callers = 32
	return []comparison{
		{name: title + ": CPU per call, 32 callers", load: crowd, figure: cpu},
		{name: title + ": median latency, 1 caller", load: echo, figure: latency},
	}
}

func (r *rig) overStdio() error {
	ours, err := r.startPatchbay(1, commandEntry(server(2)))
	if err != nil {
		return err
	}
	floor, err := r.startRelay(server(2)...)
	if err != nil {
		return err
	}
	blob := load{method: "tools/call", tool: "blob", arguments: "{}", expect: "fox", callers: 1}
	if err := r.compare(ours, floor, slices.Concat(calls("legacy client, stdio server", false), calls("modern client, stdio server", true),
		[]comparison{{name: "latency of a 1 MiB result", load: blob, figure: latency}})); err != nil {
		return err
	}
	recovery, err := ours.recovery(r.ctx)
	fmt.Printf("%-58s %6.0f ms\n", "calls work again after the child is killed", recovery.Seconds()*1000)
	return err
}

// tenRules has nine rules for other tools, and one that reads the arguments of echo.
func tenRules() (rules []config.Rule) {
	for i := range 9 {
		rules = append(rules, config.Rule{Tool: fmt.Sprintf("*/drop_%d_*", i), When: "user.role != 'admin'", Action: "deny"})
	}
	return append(rules, config.Rule{Tool: "*/echo", When: "args.text == 'forbidden'", Action: "deny"})
}

func (r *rig) underRules() error {
	ours, err := r.startPatchbay(1, commandEntry(server(2)), tenRules()...)
	if err != nil {
		return err
	}
	floor, err := r.startRelay(server(2)...)
	if err != nil {
		return err
	}
	return r.compare(ours, floor, calls("under ten rules", false)[:1])
}

func (r *rig) overHTTP() error {
	url, err := r.startHTTPServer()
	if err != nil {
		return err
	}
	ours, err := r.startPatchbay(1, entry{URL: url})
	if err != nil {
		return err
	}
	floor, err := r.startRelay(url)
	if err != nil {
		return err
	}
	return r.compare(ours, floor, slices.Concat(calls("legacy client, HTTP server", false), calls("modern client, HTTP server", true)))
}

func (r *rig) manyTools() error {
	ours, err := r.startPatchbay(20, commandEntry(server(50)))
	if err != nil {
		return err
	}
	floor, err := r.startRelay(server(1000)...)
	if err != nil {
		return err
	}
	list := load{method: "tools/list", expect: "tool_49", callers: 1}
	if _, err := list.run(r.ctx, ours, 0); err != nil {
		return err
	}
	for _, when := range []string{"just after the start", "a second later"} {
		private, err := privateMB(ours.pid)
		if err != nil {
			return err
		}
		fmt.Printf("%-58s %6.1f MB\n", "private memory, 1,000 tools, "+when, private)
		time.Sleep(time.Second)
	}
	if err := r.compare(ours, floor, []comparison{{name: "CPU to list 1,000 tools", load: list, figure: cpu}}); err != nil {
		return err
	}
	if ours, err = r.startPatchbay(20, commandEntry(server(50)), tenRules()...); err != nil {
		return err
	}
	return r.compare(ours, floor, []comparison{{name: "CPU to list 1,000 tools under ten rules", load: list, figure: cpu}})
}

// compare puts each load on Patchbay and on the relay in turn, and prints the
// median ratio.
func (r *rig) compare(ours, floor *gateway, comparisons []comparison) error {
	for _, c := range comparisons {
		err := printRatio(c.name, "relay", func() (pair [2]float64, err error) {
			for i, g := range []*gateway{ours, floor} {
				result, err := c.load.run(r.ctx, g, *length)
				if err != nil {
					return pair, err
				}
				pair[i] = c.figure(result)
			}
			return pair, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// printRatio measures pairs of microseconds, Patchbay's and then the floor's, and prints the median ratio.
func printRatio(name, floor string, measurePair func() ([2]float64, error)) error {
	var pairs [][2]float64
	for range *rounds {
		pair, err := measurePair()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		pairs = append(pairs, pair)
	}
	slices.SortFunc(pairs, func(a, b [2]float64) int { return cmp.Compare(a[0]/a[1], b[0]/b[1]) })
	median := pairs[len(pairs)/2]
	fmt.Printf("%-58s %6.2f x %s  (%.0f against %.0f µs)\n", name, median[0]/median[1], floor, median[0], median[1])
	return nil
}
