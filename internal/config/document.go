package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/textfile"
)

// maxBrackets keeps the recursive parser's stack small, whatever the file has.
const maxBrackets = 200_000

// A document is a parsed file that can say on which line a value stands.
type document struct {
	path string
	text []byte
	root hujson.Value
}

func parseDocument(path string, data []byte) (*document, error) {
	text := textfile.DecodeOrANSI(data)
	d := &document{path: path, text: append(normalizeLines(text), '\n')}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s has more than %d objects and lists", path, maxBrackets)
	}
	// A file with nothing but comments is an empty configuration.
	root, err := hujson.Parse(append(bytes.Clone(d.text), "{}"...))
	if err != nil {
		root, err = hujson.Parse(d.text)
	}
	if err != nil {
		return nil, d.syntaxError(err)
	}
	d.root = root
	return d, nil
}

func (d *document) syntaxError(err error) error {
	var line, column int
	cause := errors.Unwrap(err)
	_, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
	if scanErr != nil || cause == nil {
		return fmt.Errorf("%s: %w", d.path, err)
	}
	// The parser quotes a bad literal, which may be a secret.
	reason, literal, _ := strings.Cut(cause.Error(), ": ")
	switch {
	case reason != "invalid literal":
		reason = cause.Error()
	case strings.Contains(literal, `\`):
		reason = `invalid escape in a string; write each backslash as \\`
	default:
		reason = `invalid key or value; put text in straight double quotes (")`
	}
	return fmt.Errorf("%s:%d:%d: %s", d.path, line, column, reason)
}

func (d *document) decode(into any) error {
	standard := d.root.Clone()
	standard.Standardize()
	err := json.Unmarshal(standard.Pack(), into)
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(e, jsontext.ErrDuplicateName) {
			return fmt.Errorf("%s: %q appears twice; keep one", d.position(int(e.ByteOffset)), e.JSONPointer.LastToken())
		}
		return fmt.Errorf("%s: %w", d.position(int(e.ByteOffset)), e.Err)
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if e.GoType == nil || reflect.PointerTo(e.GoType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
			return d.errorAt(e.JSONPointer, e.Err)
		}
		return d.errorAt(e.JSONPointer, errors.New("must be "+describeType(e.GoType)))
	}
	return err
}

// describeType says in a user's words what a value of a type looks like in JSON.
func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list in [ ]"
	case reflect.Map, reflect.Struct:
		return "an object in { }"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// errorAt places err at the value that a pointer names.
func (d *document) errorAt(at jsontext.Pointer, err error) error {
	offset, key := d.root.StartOffset, "the configuration"
	if v := d.root.Find(string(at)); v != nil && at != "" {
		offset, key = v.StartOffset, strings.NewReplacer("/", ".", "~1", "/", "~0", "~").Replace(string(at[1:]))
	}
	return fmt.Errorf("%s: %s: %w", d.position(offset), key, err)
}

func (d *document) position(offset int) string {
	return fmt.Sprintf("%s:%d", d.path, 1+bytes.Count(d.text[:min(offset, len(d.text))], []byte("\n")))
}

// misspellings warns of the keys under v that type t lacks but nearly has.
// Keys that resemble none of ours are other clients', and pass in silence.
func (d *document) misspellings(v *hujson.Value, t reflect.Type) (warnings []string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch v := v.Value.(type) {
	case *hujson.Array:
		for i := 0; t.Kind() == reflect.Slice && i < len(v.Elements); i++ {
			warnings = append(warnings, d.misspellings(&v.Elements[i], t.Elem())...)
		}
	case *hujson.Object:
		keys := keysOf(t)
		for i := range v.Members {
			m := &v.Members[i]
			name := m.Name.Value.(hujson.Literal).String()
			if t.Kind() == reflect.Map {
				warnings = append(warnings, d.misspellings(&m.Value, t.Elem())...)
				continue
			}
			if field, known := keys[name]; known {
				warnings = append(warnings, d.misspellings(&m.Value, field)...)
				continue
			}
			near := spell.Nearest(name, maps.Keys(keys), 1)
			if len(near) > 0 {
				warnings = append(warnings, fmt.Sprintf("%s: unknown key %q; did you mean %q?", d.position(m.Name.StartOffset), name, near[0]))
			}
		}
	}
	return warnings
}

// misplacedServers warns of entries that stand beside "mcpServers" and not in it, as a
// pasted snippet or a plugin's file has them.
func (d *document) misplacedServers() (warnings []string) {
	root, ok := d.root.Value.(*hujson.Object)
	if !ok {
		return nil
	}
	keys := keysOf(reflect.TypeFor[file]())
	for _, m := range root.Members {
		name := m.Name.Value.(hujson.Literal).String()
		looksLikeServer := m.Value.Find("/command") != nil || m.Value.Find("/url") != nil
		if keys[name] == nil && looksLikeServer {
			const warning = `%s: %q looks like a server, and is ignored; move it into "mcpServers"`
			warnings = append(warnings, fmt.Sprintf(warning, d.position(m.Name.StartOffset), name))
		}
	}
	return warnings
}

// keysOf returns the type of each JSON key of a struct.
func keysOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	keys := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys[name] = field.Type
		}
	}
	return keys
}
