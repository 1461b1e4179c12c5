package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
)

var detected struct {
	// mu guards system, and makes callers share one run of the probes.
	mu     sync.Mutex
	system *System
}

// Detect returns the best sandbox that works on this machine. It finds out by
// running a probe inside each layer, since neither a kernel's version nor its
// settings tell. A full sandbox is remembered. Anything less is tried again at the
// next call, because the cause may have passed.
func Detect() *System {
	detected.mu.Lock()
	defer detected.mu.Unlock()
	if detected.system == nil || detected.system.Unconfined != "" {
		detected.system = choose(candidates())
	}
	return detected.system
}

// choose returns the first mechanism that keeps every promise, or else the first that runs at all.
func choose(mechanisms []mechanism) *System {
	var partial *System
	var failures []string
	reported := map[Layer]bool{}
	for _, m := range mechanisms {
		system, err := try(m)
		if err == nil && system.Unconfined == "" {
			if m.Layer != mechanisms[0].Layer {
				system.Fallback = failures[0]
			}
			return system
		}
		if err == nil {
			partial = cmp.Or(partial, system)
			err = errors.New(system.Unconfined)
		}
		if !reported[m.Layer] {
			reported[m.Layer] = true
			failures = append(failures, fmt.Sprintf("%s: %v%s", m.Layer, err, adviceFor(m.Layer)))
		}
	}
	if partial != nil {
		partial.Fallback = strings.Join(failures, "; ")
		return partial
	}
	reason := "there is no sandbox on " + runtime.GOOS
	if len(failures) > 0 {
		reason = "no sandbox works on this machine (" + strings.Join(failures, "; ") + ")"
	}
	return &System{
		Layer:      None,
		Unconfined: reason + ", so a process can read and change all that the daemon's user can",
		mechanism:  mechanism{Layer: None},
		noEgress:   "it has no sandbox",
	}
}

// adviceFor names the usual reason why a layer fails, if this machine shows it.
func adviceFor(layer Layer) string {
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // Only Ubuntu has the file.
	if layer == Namespaces && strings.TrimSpace(string(restricted)) == "1" {
		return " (AppArmor restricts user namespaces here, and the .deb has the profile that allows them)"
	}
	return ""
}

// try probes a mechanism, once with the host's network and once with none.
func try(m mechanism) (*System, error) {
	site, err := newProbeSite()
	if err != nil {
		return nil, fmt.Errorf("prepare the probe: %w", err)
	}
	defer site.remove()
	var offline []string
	var offlineErr error
	var second sync.WaitGroup
	second.Go(func() { offline, offlineErr = site.run(m, &Egress{Setting: "the probe"}) })
	findings, err := site.run(m, nil)
	second.Wait()
	if err != nil {
		return nil, err
	}

	system := &System{Layer: m.Layer, mechanism: m}
	var broken []string
	for _, c := range checks {
		switch {
		case !slices.Contains(findings, c.finding):
		case c.kind == necessity:
			return nil, errors.New(c.finding)
		case c.kind == promise:
			broken = append(broken, c.finding)
		case c.kind == comfort:
			system.Open = append(system.Open, c.finding)
		}
	}
	if len(broken) > 0 {
		system.Unconfined = "in this machine's sandbox, " + strings.Join(broken, ", and ")
	}
	// With a limit on the network, every promise must hold as well: a socket outside could lead anywhere.
	for _, c := range checks {
		if c.kind != comfort && slices.Contains(offline, c.finding) {
			system.noEgress = cmp.Or(system.noEgress, c.finding)
		}
	}
	if offlineErr != nil {
		system.noEgress = offlineErr.Error()
	}
	if system.noEgress != "" {
		system.Open = append(system.Open, "egress cannot be limited, because "+system.noEgress)
	}
	return system, nil
}
