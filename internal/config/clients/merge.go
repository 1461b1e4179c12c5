package clients

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// A Server is an entry under its name in Patchbay, with the values of the
// credential fields that it uses.
type Server struct {
	Name  string
	Entry config.Server
	Keys  map[string]string
}

// Place finds where an entry that a client calls name belongs among the known
// servers. It returns the one that is the same in all but name, or else a new
// server with a free name and with its keys taken out of its entry.
func Place(known []Server, name, client string, entry config.Server) (s Server, isNew bool) {
	incoming := Server{Name: name, Entry: entry}.anonymous()
	for _, k := range known {
		if same(incoming, k.anonymous()) {
			return k, false
		}
	}
	base, err := config.Slug(name[:min(len(name), 40)])
	if err != nil {
		base = "server"
	}
	s.Name = base
	for n := 1; s.Name == config.Self || slices.ContainsFunc(known, func(k Server) bool { return k.Name == s.Name }); n++ {
		if s.Name = fmt.Sprint(base, "-", n+1); n == 1 && slices.Contains(Names(), client) {
			s.Name = base + "-" + client
		}
	}
	s.Entry = entry
	rewrite(&s.Entry, func(text string) string {
		return strings.ReplaceAll(text, "${"+credentialPrefix(name), "${"+credentialPrefix(s.Name))
	})
	s.takeKeys()
	return s, true
}

// anonymous returns the entry with its keys put back, and without its name in
// the fields that have none.
func (s Server) anonymous() config.Server {
	prefix := "${" + credentialPrefix(s.Name)
	rewrite(&s.Entry, func(text string) string {
		for field, value := range s.Keys {
			text = strings.ReplaceAll(text, prefix+field+"}", value)
		}
		return strings.ReplaceAll(text, prefix, "${MCP__")
	})
	return s.Entry
}

// same is true of two entries that reach one server as one account.
func same(a, b config.Server) bool {
	return a.Command == b.Command && slices.Equal(a.Args, b.Args) && maps.Equal(a.Env, b.Env) &&
		cmp.Or(a.Cwd, b.Cwd) == cmp.Or(b.Cwd, a.Cwd) &&
		strings.TrimSuffix(a.URL, "/") == strings.TrimSuffix(b.URL, "/") && maps.Equal(a.Headers, b.Headers)
}
