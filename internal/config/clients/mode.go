package clients

import (
	"slices"
	"strconv"
)

// ArgsForAllTools start Patchbay so that it lists every tool under its own name.
func ArgsForAllTools() []string { return []string{"mcp", "--mode", "all"} }

// Args start Patchbay in the mode that costs the client's model the fewest tokens.
func (c Client) Args() []string {
	if c.defersTools {
		return ArgsForAllTools()
	}
	args := []string{"mcp", "--mode", "lean"}
	if c.maxTools > 0 {
		args = append(args, "--max-tools", strconv.Itoa(c.maxTools))
	}
	return args
}

// MaxTools returns the most tools that the client should be given, or 0 if it has no cap.
func (c Client) MaxTools() int { return c.maxTools }

// Args returns the arguments of Patchbay's entry, if there is one.
func (s *Setup) Args() []string {
	patchbay, _ := s.patchbayEntry()
	return plainStrings(patchbay.Server.Args)
}

// ReplaceArgs gives Patchbay's entry other arguments if it has exactly the old
// ones, and so none that its user has chosen. It reports whether it did.
func (s *Setup) ReplaceArgs(old, args []string) (bool, error) {
	patchbay, err := s.patchbayEntry()
	if err != nil || !slices.Equal(plainStrings(patchbay.Server.Args), old) || slices.Equal(old, args) {
		return false, err
	}
	key := "args"
	switch valueAt(patchbay.raw, "command").Kind() {
	case '[':
		key, args = "command", append([]string{patchbay.Server.Command}, args...)
	case '{':
		return true, s.target.set(append(patchbay.path, "command", key), encode(args))
	}
	return true, s.target.set(append(patchbay.path, key), encode(args))
}
