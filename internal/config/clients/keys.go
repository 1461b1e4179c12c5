package clients

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// takeKeys moves what looks like a key from the entry to Keys, and leaves a
// credential variable in its place. The entry's maps and arguments must be its own.
func (s *Server) takeKeys() {
	s.Keys = map[string]string{}
	e := &s.Entry
	for _, values := range []map[string]config.Text{e.Env, e.Headers} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !isAmbient(name, values[name]) {
				values[name] = config.Text(s.takeFrom(keyText{name: name, text: string(values[name])}))
			}
		}
	}
	e.OAuth.ClientSecret = config.Text(s.takeFrom(keyText{name: "client_secret", text: string(e.OAuth.ClientSecret)}))
	s.takeFromArguments()
	e.HeadersCommand = s.takeFrom(keyText{text: e.HeadersCommand, isScript: true})
	e.URL = s.takeFrom(keyText{text: e.URL, isURL: true})
}

// launchers run the package or script that their first plain argument names.
var launchers = []string{"npx", "pnpx", "bunx", "uvx", "pipx", "node", "bun", "deno", "python", "python3", "dnx"}

func (s *Server) takeFromArguments() {
	original := s.Entry
	original.Args = slices.Clone(original.Args)
	program := strings.ToLower(path.Base(strings.ReplaceAll(original.Command, `\`, "/")))
	awaitsPackage := slices.Contains(launchers, strings.TrimSuffix(program, path.Ext(program)))
	flag := ""
	for i, arg := range plainStrings(original.Args) {
		in := keyText{name: flag, text: arg, isScript: original.IsScript(i) && strings.ContainsAny(arg, " \n")}
		flag = ""
		switch {
		case strings.HasPrefix(arg, "-"):
			in.name = ""
			if !strings.Contains(arg, "=") {
				flag = arg
			}
		case awaitsPackage:
			// Whoever gives a credential must not get to choose the program.
			awaitsPackage, in.isProgram = false, true
		}
		s.Entry.Args[i] = config.Text(s.takeFrom(in))
	}
}

// takeFrom returns a text with variables in the place of its keys.
func (s *Server) takeFrom(in keyText) string {
	var out strings.Builder
	done := 0
	for _, found := range in.findKeys(slices.Collect(maps.Values(s.Keys))) {
		key := in.text[found.start:found.end]
		unescaped, err := url.PathUnescape(key)
		if in.isURL && err == nil {
			key = unescaped // A credential is escaped again on its way into a URL.
		}
		out.WriteString(in.text[done:found.start] + s.store(found.name, key))
		done = found.end
	}
	return out.String() + in.text[done:]
}

// store keeps one key, and returns the variable that stands for it.
func (s *Server) store(name, key string) string {
	base := fieldName(s.Name, name)
	field := base
	for n := 2; s.Keys[field] != ""; n++ {
		field = fmt.Sprint(base, "_", n)
	}
	for existing, value := range s.Keys {
		if value == key {
			field = existing
		}
	}
	s.Keys[field] = key
	return "${" + credentialPrefix(s.Name) + field + "}"
}

// Mask returns an entry whose env, headers and OAuth client show a credential
// variable in place of each key. Its commands and URL stay exact.
func Mask(entry config.Server) config.Server {
	s := Server{Name: "masked", Entry: config.Server{Env: maps.Clone(entry.Env), Headers: maps.Clone(entry.Headers), OAuth: entry.OAuth}}
	s.takeKeys()
	entry.Env, entry.Headers, entry.OAuth = s.Entry.Env, s.Entry.Headers, s.Entry.OAuth
	return entry
}

var variableDefault = lazyRegexp(`\$\{(\w+):-([^{}]+)\}`)

// Describe returns an entry's command line or URL, without its keys.
func Describe(name string, entry config.Server) string {
	s := NewServer(nil, Server{Name: name, Entry: entry})
	text := strings.Join(append([]string{cmp.Or(s.Entry.Command, s.Entry.URL)}, plainStrings(s.Entry.Args)...), " ")
	if s.Entry.HeadersCommand != "" {
		text += ", with headers from: " + s.Entry.HeadersCommand
	}
	// A key that is a variable's default has to stay in the entry, but is not shown.
	return variableDefault().ReplaceAllStringFunc(text, func(match string) string {
		parts := variableDefault().FindStringSubmatch(match)
		if (keyText{name: parts[1], text: parts[2]}).findKeys(nil) == nil {
			return match
		}
		return "${" + parts[1] + ":-…}"
	})
}
