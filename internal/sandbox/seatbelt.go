package sandbox

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// seatbeltBase is the part of the profile that is the same for every sandbox.
//
//go:embed seatbelt.sb
var seatbeltBase string

// seatbeltHostNetwork allows IP traffic, and the resolver and other services that it needs.
const seatbeltHostNetwork = `(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*"))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow mach-lookup
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
`

// seatbeltTerminals allows only the terminals that the sandbox opened itself, which carry the extension.
const seatbeltTerminals = `(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
`

// seatbeltProfile writes the plan in the language of macOS's sandbox-exec. Of two
// rules that match, the later one wins, just as in a list of grants. ports are the
// loopback ports that stay reachable under a limit on the network.
func (p *plan) seatbeltProfile(ports []uint16) string {
	var profile strings.Builder
	rule := func(format string, args ...any) { fmt.Fprintf(&profile, format+"\n", args...) }
	rule("%s", seatbeltBase)
	if p.Terminals {
		rule("%s", seatbeltTerminals)
	}
	for _, g := range p.Grants {
		path := "(subpath " + seatbeltString(g.Path) + ")"
		switch g.Access {
		case accessNone:
			rule("(deny file-read* file-write* %s)", path)
			rule("(deny network-outbound (remote unix-socket %s))", path)
		case accessRead:
			rule("(allow file-read* %s)", path)
		case accessConnect:
			rule("(allow file-read* %s)", path)
			rule("(allow network-outbound (remote unix-socket %s))", path)
		case accessWrite:
			rule("(allow file-read* file-write* %s)", path)
			rule("(allow network-bind network-inbound (local unix-socket %s))", path)
			rule("(allow network-outbound (remote unix-socket %s))", path)
		}
	}
	for _, dir := range parentsOfHidden(p.Grants) {
		rule("(deny file-write-unlink (literal %s))", seatbeltString(dir))
	}
	// Resolving a path needs the metadata of every directory above it.
	rule("(allow file-read-metadata)")
	if p.Egress == nil {
		profile.WriteString(seatbeltHostNetwork)
		return profile.String()
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		rule(`(allow network-outbound (remote tcp "localhost:%d"))`, port)
	}
	return profile.String()
}

func seatbeltString(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}
