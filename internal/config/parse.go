package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/spell"
)

// maxFileSize is the most that limits.configSize can allow: a file has to be
// read before its own limit is known.
const maxFileSize = 64 << 20

// Load reads the configuration file at path.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// readFile reads one byte more than a file may have, so that Parse can refuse it.
func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; name the configuration file itself", path)
	}
	f, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("the configuration file %s: %w", path, os.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize+1))
}

// file is the configuration with the spellings of other clients.
type file struct {
	Config
	Servers      map[string]entry `json:"mcpServers"`
	OtherServers map[string]entry `json:"servers"`
}

// entry is a server with the spellings of other clients.
type entry struct {
	Server
	ServerURL string  `json:"serverUrl"`
	HTTPURL   string  `json:"httpUrl"`
	Enabled   *Switch `json:"enabled"`
}

func (e entry) server() Server {
	s := e.Server
	s.Command, s.URL = strings.TrimSpace(s.Command), strings.TrimSpace(cmp.Or(s.URL, e.HTTPURL, e.ServerURL))
	s.Disabled = s.Disabled || e.Enabled != nil && !*e.Enabled
	return s
}

// ParseServer reads one entry as Parse would, and does not check it.
func ParseServer(data []byte) (Server, error) {
	var e entry
	doc, err := parseDocument("entry", data)
	if err == nil {
		err = doc.decode(&e)
	}
	return e.server(), err
}

// Parse reads a configuration. An error names path, the line and the cause.
func Parse(path string, data []byte) (*Config, error) {
	tooLarge := func(limit Size) error {
		return fmt.Errorf("%s is larger than %s, the limit for a configuration file (limits.configSize)", path, limit)
	}
	if len(data) > maxFileSize {
		return nil, tooLarge(maxFileSize)
	}
	var f file
	doc, err := parseDocument(path, data)
	if err == nil {
		err = doc.decode(&f)
	}
	c := &f.Config
	c.fillDefaults()
	if len(data) > int(c.Limits.ConfigSize) {
		return nil, tooLarge(c.Limits.ConfigSize)
	}
	if err != nil {
		return nil, err
	}
	c.Path, c.Servers = path, map[string]Server{}
	c.Warnings = doc.misspellings(&doc.root, reflect.TypeFor[file]())
	c.Warnings = append(c.Warnings, doc.misplacedServers()...)
	names := map[string]string{}
	err = cmp.Or(
		c.addServers(doc, "/mcpServers", f.Servers, names),
		c.addServers(doc, "/servers", f.OtherServers, names),
		c.check(doc),
		c.checkModels(doc),
		c.checkBudgets(doc),
	)
	if err != nil {
		// A misspelt key is often the cause.
		return nil, errors.New(strings.Join(append([]string{err.Error()}, c.Warnings...), "\n"))
	}
	return c, nil
}

// addServers checks entries and files them by slug. names holds the name that
// took each slug.
func (c *Config) addServers(doc *document, at jsontext.Pointer, entries map[string]entry, names map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		at, s := at.AppendToken(name), entries[name].server()
		if s.IsPatchbay() {
			continue
		}
		slug, err := Slug(name)
		if err != nil {
			return doc.errorAt(at, err)
		}
		if other, taken := names[slug]; taken {
			return doc.errorAt(at, fmt.Errorf("the names %q and %q both become %q; rename one", other, name, slug))
		}
		if slug == Self {
			c.Warnings = append(c.Warnings, doc.errorAt(at, errors.New("skipped, because this name is Patchbay's own")).Error())
			continue
		}
		if err := s.Check(); err != nil {
			return doc.errorAt(at, err)
		}
		names[slug], c.Servers[slug] = name, s
	}
	return nil
}

// check reports what is wrong outside the servers' entries.
func (c *Config) check(doc *document) error {
	for _, group := range c.Builtins {
		if !slices.Contains(BuiltinGroups, group) {
			return doc.errorAt("/builtins", fmt.Errorf("%q is not one of %s%s",
				group, strings.Join(BuiltinGroups, ", "), spell.Hint(group, slices.Values(BuiltinGroups))))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Templates)) {
		if err := new(c.Templates[name]).Check(name); err != nil {
			return doc.errorAt(jsontext.Pointer("/templates").AppendToken(name), err)
		}
	}
	for field, value := range reflect.ValueOf(c.Limits).Fields() {
		if value.Int() < 0 {
			return doc.errorAt(jsontext.Pointer("/limits").AppendToken(field.Tag.Get("json")), errors.New("must be above zero"))
		}
	}
	return nil
}

// normalizeLines makes every line end in LF alone.
func normalizeLines(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}
