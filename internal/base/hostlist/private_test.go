package hostlist

import (
	"net/netip"
	"strings"
	"testing"
)

func TestIsPrivate(t *testing.T) {
	for want, addresses := range map[bool]string{
		true:  "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
		false: "203.0.113.7 2001:db8::1 64:ff9b::cb00:7107",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if IsPrivate(netip.MustParseAddr(address)) != want {
				t.Errorf("IsPrivate(%s) is not %v", address, want)
			}
		}
	}
}

func TestIsSpecialUse(t *testing.T) {
	for want, addresses := range map[bool]string{
		true:  "10.1.2.3 198.18.0.1 203.0.113.7 ::ffff:192.0.2.1 2001:db8::1 2002:a00:1::1",
		false: "198.20.0.1 203.0.114.7 2003::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if IsSpecialUse(netip.MustParseAddr(address)) != want {
				t.Errorf("IsSpecialUse(%s) is not %v", address, want)
			}
		}
	}
}
