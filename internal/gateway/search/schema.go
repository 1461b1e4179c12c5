package search

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// These bounds keep five hits near 2 KB.
const (
	maxSummaryBytes   = 160
	maxSignatureBytes = 140
	maxEnumValues     = 4
)

// schema is the part of a JSON Schema that search reads. Servers send all
// sorts, so every member is decoded on its own and a wrong one is ignored.
type schema map[string]jsontext.Value

func decode[T any](raw jsontext.Value) T {
	var v T
	if len(raw) > 0 {
		_ = json.Unmarshal(raw, &v, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	return v
}

type parameter struct {
	name   string
	schema schema
}

// parameters returns the schema's properties in their author's order.
func (s schema) parameters() []parameter {
	var params []parameter
	d := jsontext.NewDecoder(bytes.NewBuffer(s["properties"]), jsontext.AllowDuplicateNames(true))
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for d.PeekKind() == '"' {
		key, _ := d.ReadToken()
		name := key.String()
		value, err := d.ReadValue()
		if err != nil {
			break
		}
		params = append(params, parameter{name: name, schema: decode[schema](value)})
	}
	return params
}

// parameterText returns the parameters' names, and their descriptions and choices.
func parameterText(inputSchema jsontext.Value) (names, text string) {
	var n, t []string
	for _, p := range decode[schema](inputSchema).parameters() {
		n = append(n, p.name)
		t = append(t, decode[string](p.schema["description"]), string(p.schema["enum"]))
	}
	return strings.Join(n, " "), strings.Join(t, " ")
}

// Signature renders an input schema as a parameter list, such as
// "(path: string, mode?: 'a'|'b')". Required parameters come first and are
// always shown; "…" stands for the optional ones that did not fit.
func Signature(inputSchema jsontext.Value) string {
	s := decode[schema](inputSchema)
	required := decode[[]string](s["required"])
	var parts, optional []string
	for _, p := range s.parameters() {
		if slices.Contains(required, p.name) {
			parts = append(parts, p.name+": "+p.schema.typeName(2))
		} else {
			optional = append(optional, p.name+"?: "+p.schema.typeName(2))
		}
	}
	for _, p := range optional {
		if len(strings.Join(parts, ", "))+len(p) > maxSignatureBytes {
			parts = append(parts, "…")
			break
		}
		parts = append(parts, p)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// typeName writes the schema's type as TypeScript would, to the given depth.
func (s schema) typeName(depth int) string {
	var choices []string
	enum := decode[[]jsontext.Value](s["enum"])
	switch {
	case depth < 0:
	case len(enum) > 0 && len(enum) <= maxEnumValues:
		for _, v := range enum {
			choices = append(choices, strings.ReplaceAll(string(v), `"`, "'"))
		}
	case s["items"] != nil || decode[string](s["type"]) == "array":
		item := decode[schema](s["items"]).typeName(depth - 1)
		if strings.Contains(item, "|") {
			item = "(" + item + ")"
		}
		return item + "[]"
	case s["type"].Kind() == '"':
		return decode[string](s["type"])
	case s["$ref"] != nil || s["properties"] != nil:
		return "object"
	default:
		choices = decode[[]string](s["type"])
		for _, option := range slices.Concat(decode[[]schema](s["anyOf"]), decode[[]schema](s["oneOf"])) {
			choices = append(choices, option.typeName(depth-1))
		}
	}
	choices = slices.DeleteFunc(slices.Compact(choices), func(c string) bool { return c == "null" })
	return cmp.Or(strings.Join(choices, "|"), "any")
}

// Summary shortens a description to one line: whole sentences where they fit,
// and otherwise whole words followed by "…".
func Summary(description string) string {
	text := strings.Join(strings.Fields(description), " ")
	if len(text) <= maxSummaryBytes {
		return text
	}
	text = textfile.Clip(text, maxSummaryBytes)
	for _, stop := range []string{". ", "。"} {
		if i := strings.LastIndex(text, stop); i > maxSummaryBytes/4 {
			return strings.TrimSpace(text[:i+len(stop)])
		}
	}
	if i := strings.LastIndexByte(text, ' '); i > maxSummaryBytes/2 {
		text = text[:i]
	}
	return text + "…"
}
