package clients

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/config"
)

var (
	secretName = lazyRegexp(`(?i)(key|token|secret|password|passwd|credentials?|authorization|cookie|(^|[_-])(pat|pass|auth))([_-]?(id|v?\d+))?$`)
	// knownKey matches the forms in which well-known services issue keys.
	knownKey      = lazyRegexp(`\b(sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|ntn_|AKIA|AIza)[\w-]{16,}`)
	urlPassword   = lazyRegexp(`://[^/:@\s]*:([^/\s]+)@`)
	authorization = lazyRegexp(`\b(?:Bearer|Basic|[Tt]oken) ([\w.~+/=-]+)("|$)`)
	assignment    = lazyRegexp(`(?:^|[?&;])-*([\w-]+)(?:=|: )([^&;\s?]+)`)
)

func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// takeKeys moves what looks like a key from the entry to Keys, and leaves a
// credential variable in its place. The entry's maps must be its own.
func (s *Server) takeKeys() {
	s.Keys = map[string]string{}
	e := &s.Entry
	for _, m := range []map[string]config.Text{e.Env, e.Headers} {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			m[name] = config.Text(s.takeFrom(name, string(m[name])))
		}
	}
	flag := ""
	for i, arg := range e.Args {
		name := flag
		if flag = ""; strings.HasPrefix(string(arg), "-") {
			if name = ""; !strings.Contains(string(arg), "=") {
				flag = string(arg)
			}
		}
		e.Args[i] = config.Text(s.takeFrom(name, string(arg)))
	}
	e.URL = s.takeFrom("", e.URL)
}

// takeFrom returns the value called name, if it has one, without its keys.
func (s *Server) takeFrom(name, value string) string {
	if m := authorization().FindStringSubmatchIndex(value); m != nil {
		return value[:m[2]] + s.take("token", value[m[2]:m[3]]) + value[m[3]:]
	}
	if secretName().MatchString(name) && couldBeKey(value) {
		return s.take(name, value)
	}
	if m := urlPassword().FindStringSubmatchIndex(value); m != nil {
		value = value[:m[2]] + s.take("password", value[m[2]:m[3]]) + value[m[3]:]
	}
	for _, m := range slices.Backward(assignment().FindAllStringSubmatchIndex(value, -1)) {
		end := m[5]
		if m[0] == 0 && value[0] == '-' {
			end = len(value) // a flag's value runs to the end of its argument
		}
		if name, key := value[m[2]:m[3]], value[m[4]:end]; secretName().MatchString(name) && couldBeKey(key) {
			value = value[:m[4]] + s.take(name, key) + value[end:]
		}
	}
	return knownKey().ReplaceAllStringFunc(value, func(key string) string { return s.take(name, key) })
}

// couldBeKey is false of switches, variables and the paths of key files.
func couldBeKey(value string) bool {
	return !slices.Contains([]string{"", "true", "false", "0", "1", "none"}, strings.ToLower(value)) &&
		!strings.Contains(value, "${") && !strings.HasPrefix(value, "~/") && !strings.HasPrefix(value, "./") &&
		!strings.HasSuffix(value, ".json") && !strings.HasSuffix(value, ".pem")
}

// take stores one key, and returns the variable that stands for it.
func (s *Server) take(name, key string) string {
	if strings.Contains(key, "${") {
		return key
	}
	base := fieldName(s.Name, name)
	field := base
	for n := 2; s.Keys[field] != "" && s.Keys[field] != key; n++ {
		field = fmt.Sprint(base, "_", n)
	}
	s.Keys[field] = key
	return "${" + credentialPrefix(s.Name) + field + "}"
}

// Mask returns an entry whose env and headers show a credential variable in
// place of each key. Its command and URL stay exact.
func Mask(entry config.Server) config.Server {
	s := Server{Name: "masked", Entry: config.Server{Env: maps.Clone(entry.Env), Headers: maps.Clone(entry.Headers)}}
	s.takeKeys()
	entry.Env, entry.Headers = s.Entry.Env, s.Entry.Headers
	entry.OAuth.ClientSecret = config.Text(s.takeFrom("clientSecret", string(entry.OAuth.ClientSecret)))
	return entry
}

// Describe returns an entry's command line or URL, without its keys.
func Describe(name string, entry config.Server) string {
	s, _ := Place(nil, name, "", entry)
	return strings.Join(append([]string{s.Entry.Command + s.Entry.URL}, strs(s.Entry.Args)...), " ")
}
