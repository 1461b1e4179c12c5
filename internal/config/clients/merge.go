package clients

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// A Server is an entry under a name, with the values of the credential fields
// that it uses.
type Server struct {
	Name  string
	Entry config.Server
	Keys  map[string]string
	// Quarantined marks one that nobody has approved, such as a repository's.
	Quarantined bool
	// Fixed marks one whose entry Patchbay cannot change.
	Fixed bool
	// Client is the one that an incoming server comes from, if that is known.
	Client string
	// StandsFor are the incoming servers that a known one has been matched with so far.
	StandsFor []Server
}

// FindSame returns the index of the known server that an incoming one is, in
// all but its name and its limits, or -1. Of several, it prefers the one of the
// same name. Two projects' remote servers are one only if both are trusted,
// since an approval must not spread to another repository.
func FindSame(known []Server, incoming Server) int {
	in := incoming.withoutName()
	slug, _ := config.Slug(incoming.Name)
	covering, widenable := -1, -1
	for i, k := range known {
		isSame := sameLaunch(k.withoutName(), in) || k.MissingKeys(incoming) != nil
		if !isSame || slices.ContainsFunc(k.StandsFor, incoming.isKeptApartFrom) {
			continue
		}
		isOnlyOnInProject := k.Entry.Disabled && !in.Disabled && in.Projects != nil && k.Entry.Projects == nil
		if coversProjects(k.Entry, in) && !bool(isOnlyOnInProject) && (covering < 0 || k.Name == slug) {
			covering = i
		}
		// The same command may well be another program in another project.
		isOneProgram := in.Command == "" || in.Projects == nil
		isTrusted := !k.Quarantined && !incoming.Quarantined
		if widenable < 0 && isOneProgram && isTrusted && !k.Fixed && k.Entry.Disabled == in.Disabled {
			widenable = i
		}
	}
	if covering >= 0 {
		return covering
	}
	return widenable
}

// isKeptApartFrom reports whether one client has two entries for a server, with
// different limits. Its user has then meant them to be two.
func (s Server) isKeptApartFrom(other Server) bool {
	limits := func(e config.Server) string {
		e = config.Server{
			Disabled:       e.Disabled,
			OnlyTools:      e.OnlyTools,
			HiddenTools:    e.HiddenTools,
			ConfirmTools:   e.ConfirmTools,
			ExceptProjects: e.ExceptProjects,
		}
		return e.Hash()
	}
	return s.Client == other.Client && s.Name != other.Name && limits(s.Entry) != limits(other.Entry)
}

// MissingKeys returns the keys in an incoming entry if it is the same server as
// s, for which the importer has none stored. Otherwise it returns nil.
func (s Server) MissingKeys(incoming Server) map[string]string {
	if len(s.Keys) > 0 || incoming.Quarantined {
		return nil
	}
	taken := incoming.renamed(s.Name)
	if len(taken.Keys) == 0 || !sameLaunch(s.Entry, taken.Entry) {
		return nil
	}
	return taken.Keys
}

func coversProjects(known, incoming config.Server) bool {
	if known.Projects == nil || incoming.Projects == nil {
		return known.Projects == nil
	}
	return len(appendNew(known.Projects, incoming.Projects...)) == len(known.Projects)
}

// NewServer returns an incoming server under a name that no known
// one has, and with its keys taken out of its entry.
func NewServer(known []Server, incoming Server) Server {
	base, err := config.Slug(incoming.Name[:min(len(incoming.Name), 40)])
	if err != nil {
		base = "server"
	}
	isTaken := func(name string) bool {
		return name == config.Self || slices.ContainsFunc(known, func(k Server) bool { return k.Name == name })
	}
	name := base
	for n := 2; isTaken(name); n++ {
		name = fmt.Sprint(base, "-", n)
		if n == 2 && slices.Contains(Names(), incoming.Client) {
			name = base + "-" + incoming.Client
		}
	}
	return incoming.renamed(name)
}

// renamed returns the server under a name, with its keys taken out of its entry.
func (s Server) renamed(name string) Server {
	rewrite(&s.Entry, func(text string) string {
		return strings.ReplaceAll(text, "${"+credentialPrefix(s.Name), "${"+credentialPrefix(name))
	})
	s.Name = name
	s.takeKeys()
	return s
}

// Combined returns the entry of a server once it also stands for an incoming
// one that FindSame has matched with it. It has the refusals of both, and what
// either needs in order to run. Whether it is disabled is left as it is.
func (s Server) Combined(incoming Server) config.Server {
	out, in := s.Entry, incoming.Entry
	restrict(&out, in)
	combineProjects(&out, in)
	// Nobody has approved a quarantined entry, so only its refusals count. A
	// fixed entry is held to no more than those and its directory.
	isTrusted := !incoming.Quarantined || s.Quarantined
	if isTrusted && (!s.Fixed || usesRelativePath(&in) || in.MentionsProject() && in.Env[projectDirVariable] == "") {
		out.Share = cmp.Or(out.Share, in.Share)
	}
	if !isTrusted || s.Fixed {
		return out
	}
	out.Cwd = cmp.Or(out.Cwd, in.Cwd)
	out.Timeout = max(out.Timeout, in.Timeout)
	out.ConnectTimeout = max(out.ConnectTimeout, in.ConnectTimeout)
	if isZero(out.OAuth) {
		out.OAuth = in.OAuth
	}
	out.Env = merged(out.Env, nil)
	for name, value := range in.Env {
		if isInherited(name, value) && (name != projectDirVariable || out.Cwd == in.Cwd) {
			out.Env[name] = cmp.Or(out.Env[name], value)
		}
	}
	return out
}

func combineProjects(out *config.Server, in config.Server) {
	switch {
	case in.Projects != nil && bool(in.Disabled && !out.Disabled):
		out.ExceptProjects = appendNew(out.ExceptProjects, in.Projects...)
	case in.Projects == nil && out.Projects != nil:
		out.Projects, out.ExceptProjects = nil, in.ExceptProjects
	case in.Projects == nil:
		out.ExceptProjects = appendNew(out.ExceptProjects, in.ExceptProjects...)
	case out.Projects != nil || isPinnedToProject(*out, in):
		out.Projects = appendNew(out.Projects, in.Projects...)
		out.ExceptProjects = appendNew(out.ExceptProjects, in.ExceptProjects...)
	}
}

// Differences lists the keys in which two entries differ.
func Differences(a, b config.Server) []string {
	before, after := asObject(encode(a)), asObject(encode(b))
	var keys []string
	for _, key := range appendNew(slices.Sorted(maps.Keys(after)), slices.Sorted(maps.Keys(before))...) {
		if string(before[key]) != string(after[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// withoutName returns the entry with its keys put back, and without the
// server's name in the fields that have no value.
func (s Server) withoutName() config.Server {
	prefix := "${" + credentialPrefix(s.Name)
	unescaped, err := url.PathUnescape(s.Entry.URL)
	if err == nil {
		s.Entry.URL = unescaped // That is how the keys from a URL are kept.
	}
	rewrite(&s.Entry, func(text string) string {
		for field, value := range s.Keys {
			text = strings.ReplaceAll(text, prefix+field+"}", value)
		}
		return strings.ReplaceAll(strings.ReplaceAll(text, prefix, "${MCP__"), "$${", "${")
	})
	return s.Entry
}

// sameLaunch reports whether two entries reach one server as one account.
func sameLaunch(known, in config.Server) bool {
	inProjectAlike := func(dir string) string { return strings.TrimPrefix(dir, config.WorkspaceFolder) }
	sameDir := inProjectAlike(known.Cwd) == inProjectAlike(in.Cwd) || isPinnedToProject(known, in)
	// Settings for signing in can be added to an entry that has none, unless they have a secret to store.
	sameOAuth := isZero(in.OAuth) || isZero(known.OAuth) && in.OAuth.ClientSecret == "" ||
		string(encode(known.OAuth)) == string(encode(in.OAuth))
	return sameDir && sameOAuth &&
		known.Command == in.Command &&
		slices.Equal(known.Args, in.Args) &&
		maps.Equal(without(known.Env, isInherited), without(in.Env, isInherited)) &&
		known.EnvFile == in.EnvFile &&
		in.Sandbox.Covers(known.Sandbox) && // A server that was confined after its import is still the same.
		strings.TrimSuffix(known.URL, "/") == strings.TrimSuffix(in.URL, "/") &&
		maps.Equal(known.Headers, in.Headers) &&
		known.HeadersCommand == in.HeadersCommand
}

// isPinnedToProject reports whether a known entry has an incoming one's project
// as its cwd, which is how earlier versions imported a project's server.
func isPinnedToProject(known, in config.Server) bool {
	return in.Cwd == "" && slices.Equal(in.Projects, []string{known.Cwd})
}

func isZero(o config.OAuth) bool {
	if len(o.Scopes) == 0 {
		o.Scopes = nil
	}
	return reflect.ValueOf(o).IsZero()
}

func without(env map[string]config.Text, isLeftOut func(string, config.Text) bool) map[string]config.Text {
	env = maps.Clone(env)
	maps.DeleteFunc(env, isLeftOut)
	return env
}
