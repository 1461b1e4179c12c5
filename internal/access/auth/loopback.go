package auth

import (
	"net/netip"
	"net/url"
	"strings"
)

// IsLoopback reports whether a host, with or without a port, can only mean this
// machine. It looks no name up.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}
