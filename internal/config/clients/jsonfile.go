package clients

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
)

// parseJSON reads JSON with comments. A file with no value is an empty object.
func parseJSON(text []byte) (hujson.Value, error) {
	root, err := hujson.Parse(text)
	if err != nil {
		if ended, err := hujson.Parse(endLine(text)); err == nil && ended.Value.Kind() == '{' {
			return ended, nil // the file ends in a comment
		}
		eol := lineEnding(text)
		padded := slices.Concat(endLine(text), []byte("{}"+eol))
		if empty, emptyErr := hujson.Parse(padded); emptyErr == nil {
			return empty, nil
		}
		// The parser quotes a bad literal, which may be a key.
		reason, _, quoted := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal")
		if quoted {
			reason += `bad key or value; use straight double quotes, and write a backslash as \\`
		}
		return root, fmt.Errorf("not valid JSON: %s", reason)
	}
	if root.Value.Kind() != '{' {
		return root, errors.New("not a JSON object")
	}
	return root, nil
}

// member returns the position of the last member called name, as it is the
// one that clients use, or -1.
func member(o *hujson.Object, name string) int {
	for i, m := range slices.Backward(o.Members) {
		if m.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

// insertJSON sets the member at path to value, creating the objects above it,
// in the file's own indentation and line ending.
func insertJSON(text []byte, path []string, value []byte) ([]byte, error) {
	root, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	o := root.Value.(*hujson.Object)
	eol, unit := lineEnding(text), "  "
	if len(o.Members) > 0 {
		_, indent := splitLastLine(o.Members[0].Name.BeforeExtra)
		unit = cmp.Or(indentation(indent), unit)
	}
	for depth, name := range path {
		i := member(o, name)
		if i < 0 {
			i = appendMember(o, name, eol, strings.Repeat(unit, depth), unit)
		}
		v := &o.Members[i].Value
		if depth == len(path)-1 {
			pretty := jsontext.Value(value)
			if err := pretty.Indent(jsontext.WithIndent(unit), jsontext.WithIndentPrefix(strings.Repeat(unit, depth+1))); err != nil {
				return nil, err
			}
			v.Value = hujson.Literal(bytes.ReplaceAll(pretty, []byte("\n"), []byte(eol)))
			break
		}
		if v.Value.Kind() == 'n' {
			v.Value = &hujson.Object{}
		}
		var ok bool
		if o, ok = v.Value.(*hujson.Object); !ok {
			return nil, fmt.Errorf("%q is not an object", name)
		}
	}
	return root.Pack(), nil
}

// appendMember adds a null member after the comments that end the object.
func appendMember(o *hujson.Object, name, eol, indent, unit string) int {
	comments, closing := splitLastLine(o.AfterExtra)
	if len(closing) == 0 && (len(o.Members) == 0 || len(comments) > 0) {
		closing = []byte(eol + indent)
	}
	m := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: slices.Concat(comments, []byte(eol+indent+unit)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: []byte(" "), Value: hujson.Literal("null")},
	}
	if n := len(o.Members); n > 0 && o.Members[n-1].Value.AfterExtra != nil {
		m.Value.AfterExtra = []byte{} // keeps the trailing comma
	}
	o.Members, o.AfterExtra = append(o.Members, m), closing
	return len(o.Members) - 1
}

// removeJSON deletes the member at path, and keeps the comments around it.
func removeJSON(text []byte, path []string) ([]byte, error) {
	root, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	o := root.Value.(*hujson.Object)
	for _, name := range path[:len(path)-1] {
		i, ok := member(o, name), false
		if i >= 0 {
			o, ok = o.Members[i].Value.Value.(*hujson.Object)
		}
		if !ok {
			return text, nil
		}
	}
	for i := member(o, path[len(path)-1]); i >= 0; i = member(o, path[len(path)-1]) {
		gone := o.Members[i]
		o.Members = slices.Delete(o.Members, i, i+1)
		next := &o.AfterExtra
		if i < len(o.Members) {
			next = &o.Members[i].Name.BeforeExtra
		}
		comments, _ := splitLastLine(gone.Name.BeforeExtra)
		if len(comments) > 0 && !bytes.Contains(*next, []byte("\n")) {
			comments = gone.Name.BeforeExtra // a line comment needs its line break
		}
		*next = slices.Concat(comments, gone.Value.AfterExtra, *next)
		if last := i - 1; i == len(o.Members) && last >= 0 {
			after := &o.Members[last].Value.AfterExtra
			*next, *after = slices.Concat(*after, *next), nil
			if gone.Value.AfterExtra != nil {
				*after = []byte{}
			}
		}
	}
	if len(o.Members) == 0 && len(bytes.TrimSpace(o.AfterExtra)) == 0 {
		o.AfterExtra = nil
	}
	return root.Pack(), nil
}

// splitLastLine splits the text between two tokens before its last line break,
// or before its trailing blanks if it has none.
func splitLastLine(extra []byte) (head, tail []byte) {
	head = bytes.TrimRight(extra, " \t")
	head = bytes.TrimSuffix(bytes.TrimSuffix(head, []byte("\n")), []byte("\r"))
	return head, extra[len(head):]
}

// indentation returns the blanks after a line break, or "" if there is none.
func indentation(tail []byte) string {
	_, blanks, _ := bytes.Cut(tail, []byte("\n"))
	return string(blanks)
}

func lineEnding(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

// endLine returns text with its last line ended.
func endLine(text []byte) []byte {
	if len(text) == 0 || bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return slices.Concat(text, []byte(lineEnding(text)))
}
