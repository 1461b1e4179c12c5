package wildcard

import "testing"

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		pattern, name string
		want          bool
	}{
		{"read", "read", true},
		{"read", "read_file", false},
		{"read_*", "read_", true},
		{"*_file", "read_file", true},
		{"*", "", true},
		{"a*b*c", "a/x/b/y/c", true},
		{"a*b*c", "acb", false},
		{"ab*ba", "aba", false},
		{"[a]?", "[a]?", true},
		{"[a]?", "ab", false},
	} {
		if got := Match(test.pattern, test.name); got != test.want {
			t.Errorf("Match(%q, %q) = %v, want %v", test.pattern, test.name, got, test.want)
		}
	}
}
