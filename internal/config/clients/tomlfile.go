package clients

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlToJSON returns the servers of a Codex file as a JSON document.
func tomlToJSON(text []byte) ([]byte, error) {
	var doc struct {
		Servers any `toml:"mcp_servers" json:"mcp_servers"`
	}
	if err := toml.Unmarshal(text, &doc); err != nil {
		where := ""
		if e, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := e.Position()
			where = fmt.Sprintf("line %d, column %d: ", line, column)
		}
		return nil, fmt.Errorf("not valid TOML: %s%s", where, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return json.Marshal(doc, json.Deterministic(true))
}

// appendTOML adds a table for l at the end of the file.
func appendTOML(text []byte, path []string, l Launch) []byte {
	args := make([]string, len(l.Args))
	for i, arg := range l.Args {
		args[i] = tomlString(arg)
	}
	lines := []string{"[" + strings.Join(path, ".") + "]", "command = " + tomlString(l.Command), "args = [" + strings.Join(args, ", ") + "]"}
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		lines = append(lines, "env."+name+" = "+tomlString(l.Env[name]))
	}
	if len(text) > 0 {
		lines = slices.Insert(lines, 0, "")
	}
	eol := lineEnding(text)
	return slices.Concat(endLine(text), []byte(strings.Join(lines, eol)+eol))
}

// tomlString relies on JSON's escapes all being TOML's too.
func tomlString(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s)
	return string(quoted)
}

// removeTOML deletes the lines of every table and key under path, and the
// blank line above each table. Lines of comment stay.
func removeTOML(text []byte, path []string) ([]byte, error) {
	var (
		p     unstable.Parser
		table []string
		out   []byte
		done  int // how much of text has been copied or dropped
	)
	for p.Reset(text); p.NextExpression(); {
		e := p.Expression()
		var key []string
		start, end := len(text), int(e.Raw.Offset+e.Raw.Length)
		for parts := e.Key(); parts.Next(); {
			part := parts.Node()
			key = append(key, string(part.Data))
			start, end = min(start, int(part.Raw.Offset)), max(end, int(part.Raw.Offset+part.Raw.Length))
		}
		if e.Kind == unstable.KeyValue {
			key = slices.Concat(table, key)
		} else {
			table = key
		}
		if len(key) < len(path) || !slices.Equal(key[:len(path)], path) {
			continue
		}
		out = append(out, text[done:bytes.LastIndexByte(text[:start], '\n')+1]...)
		if eol := lineEnding(text); e.Kind != unstable.KeyValue && bytes.HasSuffix(out, []byte(eol+eol)) {
			out = out[:len(out)-len(eol)]
		}
		_, rest, _ := bytes.Cut(text[end:], []byte("\n"))
		done = len(text) - len(rest)
	}
	return append(out, text[done:]...), p.Error()
}
