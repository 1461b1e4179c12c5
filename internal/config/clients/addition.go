package clients

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/config"
)

// A Moved is one of a client's entries that Patchbay has too.
type Moved struct {
	Entry Entry
	// Name is the server's name in Patchbay.
	Name string
	// IsEverywhere is set unless Patchbay offers the server only in certain projects.
	IsEverywhere bool
	// Tools are the server's own names for the tools that it has listed.
	Tools []string
	// Expose returns the name that a tool has through Patchbay.
	Expose func(tool string) string
}

// A destination is a moved server, and the client's entry through which it is now reached.
type destination struct {
	Moved
	patchbay Entry
}

func (d destination) entryName() string { return d.patchbay.Name }

// namesFor returns Patchbay's names for the tools that fit a pattern of the
// server's own. Unless exact is set, the first is a pattern if that is one, and
// the others are the names that it misses because they were shortened.
func (d destination) namesFor(pattern string, exact bool) []string {
	var names []string
	isPattern := strings.Contains(pattern, "*")
	if isPattern && !exact {
		names = []string{d.Name + "__" + pattern}
	}
	for _, tool := range d.Tools {
		name := d.Expose(tool)
		isCovered := slices.ContainsFunc(names, func(earlier string) bool { return wildcard.Match(earlier, name) })
		if config.MatchesTool([]string{pattern}, tool) && !isCovered {
			names = append(names, name)
		}
	}
	if names == nil && !isPattern {
		return []string{d.Expose(pattern)}
	}
	return names
}

// An addition is one rule to be put into one of a client's files. Its exported
// fields are kept in the journal, and are enough to take it out again.
type addition struct {
	File string       `json:"file"`
	Kind additionKind `json:"kind"`
	// Path leads to the new member, or to the list that gets the item or table.
	Path []string `json:"path"`
	// Digest identifies the value. The value itself is not kept, since a hook may hold a key.
	Digest string `json:"digest"`
	// Existed is how many steps of Path were in the file before.
	Existed int `json:"existed"`
	// Table is the text that was appended to a TOML file.
	Table string `json:"table,omitempty"`

	value jsontext.Value
	// afterItem or afterMember is the rule to put it behind, since the order may matter.
	afterItem   jsontext.Value
	afterMember string
	// inEntry is set for a member of Patchbay's own entry, which goes when that does.
	inEntry bool
}

type additionKind string

const (
	newMember additionKind = "member"
	newItem   additionKind = "item"
	newTable  additionKind = "table"
)

func (s settingsFile) newMember(path []string, value jsontext.Value, after string) addition {
	return addition{File: s.path, Kind: newMember, Path: slices.Concat(s.at, path), value: value, afterMember: after}
}

func (s settingsFile) newItem(list []string, value, after jsontext.Value) addition {
	return addition{File: s.path, Kind: newItem, Path: slices.Concat(s.at, list), value: value, afterItem: after}
}

func (s settingsFile) newTable(list string, members object) addition {
	return addition{File: s.path, Kind: newTable, Path: []string{list}, value: encode(members)}
}

func (d destination) newEntryMember(path []string, value jsontext.Value) addition {
	return addition{File: d.patchbay.File.Path, Kind: newMember, Path: slices.Concat(d.patchbay.path, path), value: value, inEntry: true}
}

// digest identifies a value, however it is spaced and its members are ordered.
func digest(value jsontext.Value) string {
	value = value.Clone()
	_ = value.Canonicalize() // A value that cannot be is taken as it is.
	return digestOfBytes(value)
}

func digestOfBytes(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// add puts a rule into the draft, and reports whether it was missing. A member
// that the file has already is the user's own choice, and is left alone.
func (d *draft) add(a *addition) (bool, error) {
	a.Digest = digest(a.value)
	for a.Existed < len(a.Path) && valueAt(d.document, a.Path[:a.Existed+1]...) != nil {
		a.Existed++
	}
	var items []jsontext.Value
	_ = decode(valueAt(d.document, a.Path...), &items) // A value that is no list has no items.
	isListed := slices.ContainsFunc(items, func(item jsontext.Value) bool { return digest(item) == a.Digest })
	switch {
	case isListed, a.Kind == newMember && a.Existed == len(a.Path):
		return false, nil
	case a.Kind == newItem:
		return true, d.update(insertItem(d.text, a.Path, a.value, a.afterItem))
	case a.Kind == newTable:
		a.Table = tomlTable(d.text, "[["+tomlKey(a.Path)+"]]", a.value)
		return true, d.update(append(endLine(d.text), a.Table...), nil)
	case isTOML(a.File):
		return true, d.set(a.Path, a.value)
	}
	return true, d.update(setMember(d.text, a.Path, a.value, a.afterMember))
}

// takeBack removes a rule, unless the user has changed it since, together with
// the objects and lists that were made only to hold it.
func (d *draft) takeBack(a addition) error {
	var err error
	switch a.Kind {
	case newTable:
		return d.update(bytes.Replace(d.text, []byte(a.Table), nil, 1), nil)
	case newItem:
		err = d.update(removeItem(d.text, a.Path, a.Digest))
	case newMember:
		if digest(valueAt(d.document, a.Path...)) == a.Digest {
			err = d.remove(a.Path)
		}
	}
	for depth := len(a.Path); err == nil && depth > a.Existed; depth-- {
		left := digest(valueAt(d.document, a.Path[:depth]...))
		if left == digest(jsontext.Value("{}")) || left == digest(jsontext.Value("[]")) {
			err = d.remove(a.Path[:depth])
		}
	}
	return err
}
