package hostlist

import (
	"net/netip"
	"slices"
)

// privateRanges are not on the internet, beside those that package netip knows of.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"), // Carrier-grade NAT, and VPNs such as Tailscale.
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("64:ff9b:1::/48"),
	netip.MustParsePrefix("fec0::/10"),
}

// nat64 is the range whose addresses end in the IPv4 address that they lead to.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// IsPrivate reports whether an address is anything but one on the public internet.
func IsPrivate(ip netip.Addr) bool {
	ip = ip.Unmap()
	if nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	return !ip.IsGlobalUnicast() || ip.IsPrivate() || slices.ContainsFunc(privateRanges, func(r netip.Prefix) bool { return r.Contains(ip) })
}

// reservedRanges are the rest of the special-purpose addresses of RFC 6890: for documentation, benchmarks and tunnels.
// Some local proxies give out these as stand-ins for public names, so they do not count as private.
var reservedRanges = []netip.Prefix{
	netip.MustParsePrefix("192.0.2.0/24"),
	netip.MustParsePrefix("192.88.99.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("198.51.100.0/24"),
	netip.MustParsePrefix("203.0.113.0/24"),
	netip.MustParsePrefix("100::/64"),
	netip.MustParsePrefix("2001::/23"),
	netip.MustParsePrefix("2001:db8::/32"),
	netip.MustParsePrefix("2002::/16"),
}

// IsSpecialUse reports whether an address is private, or set aside for any other purpose.
func IsSpecialUse(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	return IsPrivate(ip) || slices.ContainsFunc(reservedRanges, func(r netip.Prefix) bool { return r.Contains(ip) })
}
