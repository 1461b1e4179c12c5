package sandbox

import (
	"net"
	"net/netip"
	"os"
	"strconv"
)

// listenersVariable tells a sandbox's command how many listening sockets follow its standard files.
const listenersVariable = "PATCHBAY_SANDBOX_LISTENERS"

// providedListeners are the sockets that a sandbox's command inherits for [Egress.Listeners].
type providedListeners struct {
	files     []*os.File
	addresses []netip.AddrPort
}

// openListeners opens the plan's listeners, unless the sandbox can listen by itself.
func (p *plan) openListeners() (provided providedListeners, err error) {
	if p.Egress == nil || p.Layer != Landlock && p.Layer != Seatbelt {
		return provided, nil
	}
	for range p.Egress.Listeners {
		ln, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return provided, err
		}
		file, err := ln.File()
		ln.Close()
		if err != nil {
			return provided, err
		}
		provided.files = append(provided.files, file)
		provided.addresses = append(provided.addresses, netip.MustParseAddrPort(ln.Addr().String()))
	}
	return provided, nil
}

// announce adds the variable that [TakeListeners] reads to an environment.
func (l providedListeners) announce(env []string) []string {
	if l.files == nil {
		return env
	}
	return append(env, listenersVariable+"="+strconv.Itoa(len(l.files)))
}

// TakeListeners is for a sandbox's command. It returns the sockets that it was
// given for [Egress.Listeners], and keeps them from its own children.
func TakeListeners() (files []*os.File) {
	count, _ := strconv.Atoi(os.Getenv(listenersVariable)) // Without the variable there are none.
	os.Unsetenv(listenersVariable)
	for i := range count {
		const firstAfterStandard = 3
		inherited := os.NewFile(uintptr(firstAfterStandard+i), "listener")
		// Unlike the inherited descriptor, a copy is closed when a child starts.
		if ln, err := net.FileListener(inherited); err == nil {
			if file, err := ln.(*net.TCPListener).File(); err == nil {
				files = append(files, file)
			}
			ln.Close()
		}
		inherited.Close()
	}
	return files
}
