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
	if err == nil && root.Value.Kind() != '{' {
		return root, errors.New("not a JSON object")
	}
	if err == nil {
		return root, nil
	}
	// The file may end in a comment without a line break, or have only comments.
	for _, ending := range []string{"", "{}" + lineEnding(text)} {
		completed, completedErr := hujson.Parse(slices.Concat(endLine(text), []byte(ending)))
		if completedErr == nil && completed.Value.Kind() == '{' {
			return completed, nil
		}
	}
	// The parser quotes a bad literal, which may be a key.
	reason, _, quoted := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal")
	if quoted {
		reason += `bad key or value; use straight double quotes, and write a backslash as \\`
	}
	return root, fmt.Errorf("not valid JSON: %s", reason)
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

// find returns the value at a path of members, or nil.
func find(v *hujson.Value, path []string) *hujson.Value {
	for _, name := range path {
		o, isObject := v.Value.(*hujson.Object)
		if !isObject || member(o, name) < 0 {
			return nil
		}
		v = &o.Members[member(o, name)].Value
	}
	return v
}

// A jsonFile is a parsed file, with the layout that new lines in it should have.
type jsonFile struct {
	root hujson.Value
	eol  string
	unit string // It is one level of indentation.
}

// editJSON returns a text as it is after a change to its parsed form.
func editJSON(text []byte, change func(*jsonFile) error) ([]byte, error) {
	root, err := parseJSON(bytes.Clone(text))
	if err != nil {
		return nil, err
	}
	f := &jsonFile{root: root, eol: lineEnding(text), unit: "  "}
	members := root.Value.(*hujson.Object).Members
	if len(members) > 0 {
		_, indent := splitLastLine(members[0].Name.BeforeExtra)
		f.unit = cmp.Or(indentation(indent), f.unit)
	}
	err = change(f)
	return f.root.Pack(), err
}

// create returns the value at a path. Members that are missing on the way are
// added, and the last of them is null. It goes behind the member called after,
// if there is one.
func (f *jsonFile) create(path []string, after string) (*hujson.Value, error) {
	v := &f.root
	for depth, name := range path {
		if v.Value.Kind() == 'n' {
			v.Value = &hujson.Object{}
		}
		o, isObject := v.Value.(*hujson.Object)
		if !isObject {
			return nil, fmt.Errorf("%q is not an object", path[depth-1])
		}
		i, sibling := member(o, name), member(o, after)
		switch {
		case i >= 0:
		case sibling >= 0 && depth == len(path)-1:
			i = insertMember(o, sibling, name)
		default:
			i = appendMember(o, name, f.eol, strings.Repeat(f.unit, depth), f.unit)
		}
		v = &o.Members[i].Value
	}
	return v, nil
}

// setMember sets the member at a path to a value, creating the objects above
// it, in the file's own indentation and line ending.
func setMember(text []byte, path []string, value jsontext.Value, after string) ([]byte, error) {
	return editJSON(text, func(f *jsonFile) error {
		v, err := f.create(path, after)
		if err != nil {
			return err
		}
		pretty := value.Clone()
		err = pretty.Indent(jsontext.WithIndent(f.unit), jsontext.WithIndentPrefix(strings.Repeat(f.unit, len(path))))
		v.Value = hujson.Literal(bytes.ReplaceAll(pretty, []byte("\n"), []byte(f.eol)))
		return err
	})
}

// copyMember sets the member at a path to what another text has there, with its comments.
func copyMember(text, from []byte, path []string) ([]byte, error) {
	source, err := parseJSON(from)
	if err != nil {
		return nil, err
	}
	original := find(&source, path)
	if original == nil {
		return nil, fmt.Errorf("there is no %q to copy", path[len(path)-1])
	}
	return editJSON(text, func(f *jsonFile) error {
		v, err := f.create(path, "")
		if err == nil {
			v.Value = original.Value
		}
		return err
	})
}

// insertItem adds a value to the list at a path, behind the item that equals
// after, or else at the end.
func insertItem(text []byte, path []string, value, after jsontext.Value) ([]byte, error) {
	return editJSON(text, func(f *jsonFile) error {
		v, err := f.create(path, "")
		if err != nil {
			return err
		}
		if v.Value.Kind() == 'n' {
			v.Value = &hujson.Array{}
		}
		list, isList := v.Value.(*hujson.Array)
		if !isList {
			return fmt.Errorf("%q is not a list", path[len(path)-1])
		}
		item := hujson.Value{Value: hujson.Literal(value)}
		sibling := itemWithDigest(list, digest(after))
		if sibling < 0 {
			sibling = len(list.Elements) - 1
		}
		if sibling >= 0 {
			item.BeforeExtra = spacingLike(list.Elements[sibling].BeforeExtra)
			item.AfterExtra = commaLike(list.Elements[sibling].AfterExtra)
		}
		list.Elements = slices.Insert(list.Elements, sibling+1, item)
		return nil
	})
}

// removeItem deletes the item that has a digest from the list at a path, and
// keeps the comments around it.
func removeItem(text []byte, path []string, itemDigest string) ([]byte, error) {
	return editJSON(text, func(f *jsonFile) error {
		v := find(&f.root, path)
		if v == nil || v.Value.Kind() != '[' {
			return nil
		}
		list := v.Value.(*hujson.Array)
		i := itemWithDigest(list, itemDigest)
		if i < 0 {
			return nil
		}
		gone := list.Elements[i]
		list.Elements = slices.Delete(list.Elements, i, i+1)
		var last *hujson.Value
		next := &list.AfterExtra
		if i < len(list.Elements) {
			next = &list.Elements[i].BeforeExtra
		} else if i > 0 {
			last = &list.Elements[i-1]
		}
		closeGap(gone.BeforeExtra, gone.AfterExtra, next, last)
		return nil
	})
}

func itemWithDigest(list *hujson.Array, itemDigest string) int {
	return slices.IndexFunc(list.Elements, func(item hujson.Value) bool {
		plain := item.Clone()
		plain.Standardize()
		return digest(plain.Pack()) == itemDigest
	})
}

// spacingLike returns what to put before a value for it to line up with a sibling.
func spacingLike(before hujson.Extra) hujson.Extra {
	_, spacing := splitLastLine(before)
	if len(spacing) == 0 {
		return hujson.Extra(" ")
	}
	return slices.Clone(spacing)
}

// commaLike returns what to put after a value that follows a sibling. The parser
// marks a trailing comma by an AfterExtra that is not nil on the last value.
func commaLike(after hujson.Extra) hujson.Extra {
	if after == nil {
		return nil
	}
	return hujson.Extra{}
}

// insertMember adds a null member behind the one at an index, and returns its own.
func insertMember(o *hujson.Object, sibling int, name string) int {
	m := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: spacingLike(o.Members[sibling].Name.BeforeExtra), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: []byte(" "), Value: hujson.Literal("null"), AfterExtra: commaLike(o.Members[sibling].Value.AfterExtra)},
	}
	o.Members = slices.Insert(o.Members, sibling+1, m)
	return sibling + 1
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
	if len(o.Members) > 0 {
		m.Value.AfterExtra = commaLike(o.Members[len(o.Members)-1].Value.AfterExtra)
	}
	o.Members, o.AfterExtra = append(o.Members, m), closing
	return len(o.Members) - 1
}

// removeMember deletes the member at a path, and keeps the comments around it.
func removeMember(text []byte, path []string) ([]byte, error) {
	return editJSON(text, func(f *jsonFile) error {
		parent, name := find(&f.root, path[:len(path)-1]), path[len(path)-1]
		if parent == nil || parent.Value.Kind() != '{' {
			return nil
		}
		o := parent.Value.(*hujson.Object)
		for i := member(o, name); i >= 0; i = member(o, name) {
			gone := o.Members[i]
			o.Members = slices.Delete(o.Members, i, i+1)
			var last *hujson.Value
			next := &o.AfterExtra
			if i < len(o.Members) {
				next = &o.Members[i].Name.BeforeExtra
			} else if i > 0 {
				last = &o.Members[i-1].Value
			}
			closeGap(gone.Name.BeforeExtra, gone.Value.AfterExtra, next, last)
		}
		if len(o.Members) == 0 && len(bytes.TrimSpace(o.AfterExtra)) == 0 {
			o.AfterExtra = nil
		}
		return nil
	})
}

// closeGap moves the comments from before and after a deleted value to the
// text that comes next. If the value was the last, last is the one that now is.
func closeGap(before, after hujson.Extra, next *hujson.Extra, last *hujson.Value) {
	comments, _ := splitLastLine(before)
	if len(comments) > 0 && !bytes.Contains(*next, []byte("\n")) {
		comments = before // A line comment needs its line break.
	}
	*next = slices.Concat(comments, []byte(after), []byte(*next))
	if last != nil {
		*next = slices.Concat(last.AfterExtra, *next)
		last.AfterExtra = commaLike(after)
	}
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
