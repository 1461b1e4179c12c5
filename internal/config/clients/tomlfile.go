package clients

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

var errInline = errors.New("it has mcp_servers as an inline table; write each server as [mcp_servers.NAME]")

// tomlDocument is what Codex's files and Gemini's policies say about servers.
type tomlDocument struct {
	Servers      any `toml:"mcp_servers" json:"mcp_servers,omitzero"`
	Projects     any `toml:"projects" json:"projects,omitzero"`
	Hooks        any `toml:"hooks" json:"hooks,omitzero"`
	CallbackPort any `toml:"mcp_oauth_callback_port" json:"mcp_oauth_callback_port,omitzero"`
	CallbackURL  any `toml:"mcp_oauth_callback_url" json:"mcp_oauth_callback_url,omitzero"`
	Rules        any `toml:"rule" json:"rule,omitzero"`
}

// tomlToJSON returns those parts of a TOML file as a JSON document.
func tomlToJSON(text []byte) ([]byte, error) {
	var doc tomlDocument
	err := toml.Unmarshal(text, &doc)
	if err == nil {
		return json.Marshal(doc, json.Deterministic(true))
	}
	reason := strings.TrimPrefix(err.Error(), "toml: ")
	e, hasPosition := errors.AsType[*toml.DecodeError](err)
	if !hasPosition {
		return nil, fmt.Errorf("not valid TOML: %s", reason)
	}
	// The parser counts bytes, and names a character by its first byte alone.
	line, offset := e.Position()
	lines := append(bytes.Split(text, []byte("\n")), nil)
	content := lines[min(max(line, 1), len(lines))-1]
	offset = min(max(offset-1, 0), len(content))
	character, size := utf8.DecodeRune(content[offset:])
	switch {
	case size > 1 && (unicode.IsSpace(character) || !unicode.IsGraphic(character)):
		reason = fmt.Sprintf("%U is a no-break space or another invisible character; type a plain space in its place", character)
	case size > 1:
		reason = fmt.Sprintf("%#U is not allowed here; put text in straight quotes", character)
	}
	return nil, fmt.Errorf("not valid TOML: line %d, column %d: %s", line, utf8.RuneCount(content[:offset])+1, reason)
}

// A tomlLine is a table's header or a key with its value, which may span lines.
type tomlLine struct {
	key      []string // It starts at the top of the file.
	isHeader bool
	// start is where its first line starts, and end where the line after its last does.
	start, end int
}

// tomlLines yields the headers and keys of a text that has been parsed before.
func tomlLines(text []byte) iter.Seq[tomlLine] {
	return func(yield func(tomlLine) bool) {
		var parser unstable.Parser
		var table []string
		for parser.Reset(text); parser.NextExpression(); {
			expression := parser.Expression()
			line := tomlLine{isHeader: expression.Kind != unstable.KeyValue}
			start, end := len(text), int(expression.Raw.Offset+expression.Raw.Length)
			for parts := expression.Key(); parts.Next(); {
				part := parts.Node()
				line.key = append(line.key, string(part.Data))
				start, end = min(start, int(part.Raw.Offset)), max(end, int(part.Raw.Offset+part.Raw.Length))
			}
			if line.isHeader {
				table = line.key
			} else {
				line.key = slices.Concat(table, line.key)
			}
			_, rest, _ := bytes.Cut(text[end:], []byte("\n"))
			line.start, line.end = bytes.LastIndexByte(text[:start], '\n')+1, len(text)-len(rest)
			if !yield(line) {
				return
			}
		}
	}
}

func startsWith(key, path []string) bool {
	return len(key) >= len(path) && slices.Equal(key[:len(path)], path)
}

// removeTOML deletes the lines of every table and key under a path, and the
// blank line above each table. Lines of comment stay.
func removeTOML(text []byte, path []string) []byte {
	var out []byte
	eol, done := lineEnding(text), 0
	for line := range tomlLines(text) {
		if !startsWith(line.key, path) {
			continue
		}
		out = append(out, text[done:line.start]...)
		if line.isHeader && bytes.HasSuffix(out, []byte(eol+eol)) {
			out = out[:len(out)-len(eol)]
		}
		done = line.end
	}
	return append(out, text[done:]...)
}

// setTOML gives the key at a path a value. An object becomes a table at the end
// of the file. Any other value goes at the end of the table that it belongs in.
func setTOML(text []byte, path []string, value jsontext.Value) []byte {
	text = endLine(removeTOML(text, path))
	if value.Kind() == '{' {
		return append(text, tomlTable(text, "["+tomlKey(path)+"]", value)...)
	}
	table, key := path[:len(path)-1], path[len(path)-1:]
	end, isInTable := -1, false
	for line := range tomlLines(text) {
		if line.isHeader {
			isInTable = slices.Equal(line.key, table)
		}
		if isInTable {
			end = line.end
		}
	}
	if end < 0 {
		return setTOML(text, table, encode(object{key[0]: value}))
	}
	return slices.Concat(text[:end], []byte(tomlKey(key)+" = "+tomlValue(value)+lineEnding(text)), text[end:])
}

// tomlTable returns the lines that add a table with an object's members to the end of a text.
func tomlTable(text []byte, header string, members jsontext.Value) string {
	lines := []string{header}
	if len(text) > 0 {
		lines = []string{"", header}
	}
	for name, value := range inOrder(members) {
		if name != "env" {
			lines = append(lines, tomlKey([]string{name})+" = "+tomlValue(value))
			continue
		}
		for variable, value := range inOrder(value) {
			lines = append(lines, tomlKey([]string{name, variable})+" = "+tomlValue(value))
		}
	}
	return strings.Join(lines, lineEnding(text)) + lineEnding(text)
}

var bareKey = lazyRegexp(`^[\w-]+$`)

func tomlKey(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey().MatchString(part) {
			parts[i] = string(encode(part))
		}
	}
	return strings.Join(parts, ".")
}

// tomlValue writes a value on one line. The library's encoder has no way to do
// that in the double quotes that people write, and JSON's strings and numbers are TOML's too.
func tomlValue(value jsontext.Value) string {
	var parts []string
	switch value.Kind() {
	case '{':
		for name, member := range inOrder(value) {
			parts = append(parts, tomlKey([]string{name})+" = "+tomlValue(member))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case '[':
		var items []jsontext.Value
		_ = decode(value, &items) // It is a list.
		for _, item := range items {
			parts = append(parts, tomlValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return string(value)
}
