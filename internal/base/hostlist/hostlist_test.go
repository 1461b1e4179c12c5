package hostlist

import (
	"strings"
	"testing"
)

func TestAllows(t *testing.T) {
	list, err := Parse([]string{"Example.com.", "*.cdn.test", " api.test:8443 ", "localhost:5432", "10.0.0.7", "[fd00::1]:80"})
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		host string
		port uint16
		want bool
	}{
		{"example.com", 443, true},
		{"EXAMPLE.COM.", 22, true},
		{"www.example.com", 443, false},
		{"notexample.com", 443, false},
		{"a.b.cdn.test", 443, true},
		{"cdn.test", 443, false},
		{"evilcdn.test", 443, false},
		{"api.test", 8443, true},
		{"api.test", 443, false},
		{"localhost", 5432, true},
		{"127.0.0.1", 5432, true},
		{"::1", 5432, true},
		{"127.0.0.1", 5433, false},
		{"::ffff:10.0.0.7", 1, true},
		{"fd00:0::1", 80, true},
	} {
		if got := list.Allows(tt.host, tt.port); got != tt.want {
			t.Errorf("Allows(%q, %d) = %v", tt.host, tt.port, got)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com": "without a scheme",
		"10.0.0.0/8":          "prefix length",
		"*":                   "leave egress out",
		"":                    "must be host",
		"a.*.com":             "must be host",
		"*.10.0.0.1":          "must be host",
		"a.com, b.com":        "must be host",
		"example.com:https":   "port from 1",
		"example.com:70000":   "port from 1",
		"localhost":           "needs a port",
		"127.0.0.1":           "needs a port",
	} {
		if _, err := Parse([]string{"good.test", text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want one with %q", text, err, want)
		}
	}
}
