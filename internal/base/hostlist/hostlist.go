// Package hostlist reads the lists of addresses that a sandbox may reach, and
// matches destinations against them.
package hostlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Entry is one `host`, `*.host` or `host:port`.
type Entry struct {
	// Host is a name in lower case or an IP address, without the "*." of a wildcard.
	Host string
	// Subdomains makes the entry match the names under Host, and not Host itself.
	Subdomains bool
	// Port is zero if the entry allows every port.
	Port uint16
}

// A List allows whatever one of its entries allows.
type List []Entry

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Parse reads a list. Its error names the entry that is wrong.
func Parse(texts []string) (List, error) {
	list := make(List, 0, len(texts))
	for _, text := range texts {
		entry, err := parseEntry(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("the address %q %w", text, err)
		}
		list = append(list, entry)
	}
	return list, nil
}

func parseEntry(text string) (Entry, error) {
	if strings.Contains(text, "/") {
		return Entry{}, errors.New("must be host, *.host or host:port, without a scheme, a path or a prefix length")
	}
	var entry Entry
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.Trim(text, "[]")
	} else {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Entry{}, errors.New("must have a port from 1 to 65535")
		}
		entry.Port = uint16(number)
	}
	host, entry.Subdomains = strings.CutPrefix(host, "*.")
	entry.Host = canonical(host)
	_, notIP := netip.ParseAddr(entry.Host)
	switch {
	case host == "*":
		return Entry{}, errors.New("would allow everything: leave egress out to keep the whole network")
	case notIP != nil && !hostName.MatchString(entry.Host), notIP == nil && entry.Subdomains:
		return Entry{}, errors.New("must be host, *.host or host:port, in ASCII")
	case entry.IsLoopback() && entry.Port == 0:
		return Entry{}, errors.New("is on loopback, so it needs a port, as in localhost:5432")
	}
	return entry, nil
}

// canonical gives each host one spelling.
func canonical(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// LoopbackAddresses returns the addresses on this machine that an entry names, if any.
func (e Entry) LoopbackAddresses() []netip.AddrPort {
	if e.Host == "localhost" && !e.Subdomains {
		ipv4 := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		return []netip.AddrPort{netip.AddrPortFrom(ipv4, e.Port), netip.AddrPortFrom(netip.IPv6Loopback(), e.Port)}
	}
	if ip, err := netip.ParseAddr(e.Host); err == nil && ip.IsLoopback() {
		return []netip.AddrPort{netip.AddrPortFrom(ip, e.Port)}
	}
	return nil
}

// IsLoopback reports whether an entry names this machine.
func (e Entry) IsLoopback() bool { return e.LoopbackAddresses() != nil }

// LoopbackAddresses returns all the addresses on this machine that a list names.
func (l List) LoopbackAddresses() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, entry := range l {
		addresses = append(addresses, entry.LoopbackAddresses()...)
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

// Allows reports whether a list has a host, which is a name or an IP address, at a port.
func (l List) Allows(host string, port uint16) bool {
	host = canonical(host)
	ip, notIP := netip.ParseAddr(host)
	if notIP == nil && slices.Contains(l.LoopbackAddresses(), netip.AddrPortFrom(ip, port)) {
		return true
	}
	return slices.ContainsFunc(l, func(e Entry) bool {
		if e.Port != 0 && e.Port != port {
			return false
		}
		if e.Subdomains {
			return notIP != nil && strings.HasSuffix(host, "."+e.Host)
		}
		return host == e.Host
	})
}
