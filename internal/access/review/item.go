// Package review decides what text from a server may reach a model.
//
// It pins each tool, prompt and set of instructions by a hash, holds what
// differs from its pin until a person approves it, scans for text that looks
// hostile, and shows a reviewer what changed.
package review

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind is a sort of thing that a server says to a model.
type Kind string

// The kinds.
const (
	Tool         Kind = "tool"
	Prompt       Kind = "prompt"
	Instructions Kind = "instructions"
)

// An Item is one tool, one prompt or a server's instructions, in the form that is pinned.
type Item struct {
	Kind       Kind
	Name       string
	Hash       string
	Definition string // canonical JSON
}

// pinned lists the members of a tool or prompt that its hash covers.
var pinned = []string{"name", "title", "description", "inputSchema", "outputSchema", "annotations", "arguments"}

// NewItem pins a tool or prompt as its server listed it.
func NewItem(kind Kind, name string, listed []byte) Item {
	d := jsontext.NewDecoder(bytes.NewBuffer(listed), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	definition, err := canonical(d, "")
	if err != nil {
		definition = quote(string(listed)) // It is too deep to rewrite, so every byte counts.
	}
	return newItem(kind, name, definition)
}

// NewInstructions pins a server's instructions.
func NewInstructions(text string) Item {
	return newItem(Instructions, string(Instructions), quote(collapseSpace(text)))
}

func newItem(kind Kind, name, definition string) Item {
	sum := sha256.Sum256([]byte(string(kind) + definition))
	return Item{Kind: kind, Name: name, Hash: hex.EncodeToString(sum[:]), Definition: definition}
}

// canonical rewrites the next value, which is that of the member called key,
// without what a server may vary between two listings of one tool: key order,
// escapes, white space between tokens and within prose, and the order of sets.
// Numbers stay as written, since RFC 8785 would round the big ones.
func canonical(d *jsontext.Decoder, key string) (string, error) {
	token, err := d.ReadToken()
	if err != nil {
		return "", err
	}
	switch token.Kind() {
	case '{':
		return canonicalObject(d)
	case '[':
		var elements []string
		for d.PeekKind() != ']' {
			element, err := canonical(d, "")
			if err != nil {
				return "", err
			}
			elements = append(elements, element)
		}
		if key == "required" || key == "enum" {
			slices.Sort(elements)
		}
		_, err := d.ReadToken()
		return "[" + strings.Join(elements, ",") + "]", err
	case '"':
		if key == "description" || key == "title" {
			return quote(collapseSpace(token.String())), nil
		}
		return quote(token.String()), nil
	}
	return token.String(), nil
}

func canonicalObject(d *jsontext.Decoder) (string, error) {
	type member struct{ key, value string }
	var members []member
	top := d.StackDepth() == 1
	for d.PeekKind() != '}' {
		token, err := d.ReadToken()
		if err != nil {
			return "", err
		}
		key := token.String()
		value, err := canonical(d, key)
		if err != nil {
			return "", err
		}
		// Some clients match names in any case, so "Description" counts too.
		if !top || value != "null" && slices.ContainsFunc(pinned, func(p string) bool { return strings.EqualFold(p, key) }) {
			members = append(members, member{key: key, value: value})
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.key, b.key) })
	parts := make([]string, len(members))
	for i, m := range members {
		parts[i] = quote(m.key) + ":" + m.value
	}
	_, err := d.ReadToken()
	return "{" + strings.Join(parts, ",") + "}", err
}

func quote(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // Invalid UTF-8 is replaced, as a client would replace it.
	return string(quoted)
}

// collapseSpace leaves exotic spaces alone: they can carry a hidden message.
func collapseSpace(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }), " ")
}

// text returns every string in the item, keys included, one a line.
func (it Item) text() string {
	var b strings.Builder
	d := jsontext.NewDecoder(strings.NewReader(it.Definition), jsontext.AllowDuplicateNames(true))
	for {
		token, err := d.ReadToken()
		if err != nil {
			return b.String()
		}
		if token.Kind() == '"' {
			b.WriteString(token.String())
			b.WriteByte('\n')
		}
	}
}
