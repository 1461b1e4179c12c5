package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/hostlist"
)

// A Sandbox is the value of an entry's key "sandbox": true, false, or an object
// that grants more than true does. Its methods take nil, for an entry without the
// key, to mean false.
type Sandbox struct {
	// Off is the value false.
	Off bool `json:"-"`
	// Read and Write are paths, with their variables unexpanded.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Egress lists the addresses that the server may reach. If it is nil, the
	// server has the host's network, and if it is empty, none.
	Egress []string `json:"egress,omitzero"`
}

// sandboxObject is a Sandbox without its JSON methods.
type sandboxObject Sandbox

// UnmarshalJSON refuses an unknown key, because ignoring a misspelt "egress" would open the network.
func (s *Sandbox) UnmarshalJSON(data []byte) error {
	*s = Sandbox{}
	var err error
	switch {
	case isVSCodeSandbox(data):
		s.Off = true
	case bytes.HasPrefix(data, []byte("{")):
		err = json.Unmarshal(data, (*sandboxObject)(s), json.RejectUnknownMembers(true))
	default:
		var on Switch
		err = on.UnmarshalJSON(data)
		s.Off = !bool(on)
	}
	if err != nil {
		return errors.New(`must be true, false, or an object whose only keys are "read", "write" and "egress", each a list of strings`)
	}
	return nil
}

// isVSCodeSandbox reports whether a value is VS Code's own under the same key. Its
// mcp.json can be served as it is, and that value then has no effect here.
func isVSCodeSandbox(data []byte) bool {
	var theirs struct {
		Filesystem map[string]any `json:"filesystem"`
		Network    map[string]any `json:"network"`
	}
	err := json.Unmarshal(data, &theirs, json.RejectUnknownMembers(true))
	return err == nil && (theirs.Filesystem != nil || theirs.Network != nil)
}

// MarshalJSON writes the shortest form that UnmarshalJSON reads.
func (s Sandbox) MarshalJSON() ([]byte, error) {
	if s.Off || len(s.Read) == 0 && len(s.Write) == 0 && s.Egress == nil {
		return json.Marshal(!s.Off)
	}
	return json.Marshal(sandboxObject(s))
}

// IsOn reports whether the server runs in a sandbox.
func (s *Sandbox) IsOn() bool { return s != nil && !s.Off }

// Covers reports whether s allows everything that other does. It compares paths
// and addresses as they are written, so it may say no where the answer is yes.
func (s *Sandbox) Covers(other *Sandbox) bool {
	if !s.IsOn() || !other.IsOn() {
		return !s.IsOn()
	}
	containsAll := func(list, items []string) bool {
		return !slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(list, item) })
	}
	coversNetwork := s.Egress == nil || other.Egress != nil && containsAll(s.Egress, other.Egress)
	return coversNetwork && containsAll(s.Write, other.Write) && containsAll(slices.Concat(s.Read, s.Write), other.Read)
}

// checkSandbox reports what is wrong with an entry's sandbox.
func (s *Server) checkSandbox() error {
	if !s.Sandbox.IsOn() {
		return nil
	}
	if s.Command == "" {
		return errors.New(`has a "sandbox", which needs a "command"`)
	}
	for _, path := range slices.Concat(s.Sandbox.Read, s.Sandbox.Write) {
		if strings.TrimSpace(path) == "" {
			return errors.New(`has an empty path in its "sandbox"`)
		}
		if strings.Contains(path, "${MCP_") || strings.Contains(path, "${env:MCP_") {
			return fmt.Errorf(`has the path %q in its "sandbox", but a caller's credential cannot choose what is granted`, path)
		}
	}
	if _, err := hostlist.Parse(s.Sandbox.Egress); err != nil {
		return fmt.Errorf(`has a mistake in "sandbox.egress": %w`, err)
	}
	return nil
}

// sandbox expands the paths of a sandbox. They may use only the daemon's
// variables, since one of the entry's own could hold a caller's credential.
func (x *expansion) sandbox(s *Sandbox) *Sandbox {
	if !s.IsOn() {
		return s
	}
	plain := expansion{server: x.server, values: Values{Env: x.values.Env, Dir: x.values.Dir}}
	expand := func(paths []string) (expanded []string) {
		for _, path := range paths {
			expanded = append(expanded, plain.path(path))
		}
		return expanded
	}
	out := &Sandbox{Read: expand(s.Read), Write: expand(s.Write), Egress: s.Egress}
	x.fail(plain.err)
	return out
}

// DescribeSandbox says in a sentence what an entry's command can reach. It is empty for a remote server.
func (s *Server) DescribeSandbox() string {
	if s.Command == "" {
		return ""
	}
	if !s.Sandbox.IsOn() {
		return "It is not sandboxed: it can read and change all that the daemon's user can, Patchbay's keys included."
	}
	read := append([]string{"the system", "toolchains"}, quoted(s.Sandbox.Read)...)
	write := append([]string{"a home of its own"}, quoted(s.Sandbox.Write)...)
	if s.Share == ShareProject {
		write = append(write, "the caller's project")
	}
	network := "the whole network"
	if len(s.Sandbox.Egress) > 0 {
		network = "only " + strings.Join(s.Sandbox.Egress, ", ")
	} else if s.Sandbox.Egress != nil {
		network = "no network"
	}
	return fmt.Sprintf("It is sandboxed. It can read %s; write %s; and reach %s.", strings.Join(read, ", "), strings.Join(write, ", "), network)
}

func quoted(texts []string) (list []string) {
	for _, text := range texts {
		list = append(list, fmt.Sprintf("%q", text))
	}
	return list
}
