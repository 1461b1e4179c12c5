package wire

import (
	"bytes"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Raw is one JSON value, as its sender wrote it.
type Raw = jsontext.Value

// A Member is a name and a value of an object.
type Member struct {
	name  []byte // as written, without its quotes
	Value Raw
}

// Field returns a member.
func Field(name string, value Raw) Member {
	quoted := Quote(name)
	return Member{name: quoted[1 : len(quoted)-1], Value: value}
}

// Name returns the member's name.
func (m Member) Name() string { return string(m.decodedName()) }

func (m Member) decodedName() []byte {
	if bytes.IndexByte(m.name, '\\') < 0 {
		return m.name
	}
	name, _ := jsontext.AppendUnquote(nil, slices.Concat([]byte{'"'}, m.name, []byte{'"'}))
	return name
}

// is reports whether the member has a name. It decodes the written name only if that could
// match: an escape never makes a name shorter, and changes no byte before its backslash.
func (m Member) is(name string) bool {
	if len(m.name) < len(name) || name != "" && m.name[0] != name[0] && m.name[0] != '\\' {
		return false
	}
	return string(m.decodedName()) == name
}

// An Object is a JSON object split into its members, in order. Its methods
// never change it, so copies can be shared.
type Object []Member

// Split returns the members of an object, or nil for any other value.
func Split(raw Raw) Object {
	if raw.Kind() != '{' {
		return nil
	}
	var room [8]Member
	split := room[:0]
	for m := range members(raw) {
		split = append(split, m)
	}
	return append(Object{}, split...)
}

// members yields the members of an object without copying them, and nothing for
// any other value.
func members(raw Raw) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		i := skipSeparators(raw, 0)
		if i == len(raw) || raw[i] != '{' {
			return
		}
		for i = skipSeparators(raw, i+1); i < len(raw) && raw[i] == '"'; {
			nameEnd := skipString(raw, i)
			start := skipSeparators(raw, nameEnd)
			end := skipValue(raw, start)
			if end == start || !yield(Member{name: raw[i+1 : nameEnd-1], Value: raw[start:end:end]}) {
				return
			}
			i = skipSeparators(raw, end)
		}
	}
}

// Elements yields the elements of an array, and nothing for any other value.
func Elements(raw Raw) iter.Seq[Raw] {
	return func(yield func(Raw) bool) {
		i := skipSeparators(raw, 0)
		if i == len(raw) || raw[i] != '[' {
			return
		}
		for {
			start := skipSeparators(raw, i+1)
			end := skipValue(raw, start)
			if end == start || !yield(raw[start:end:end]) {
				return
			}
			i = end - 1
		}
	}
}

// Get follows a path of member names, and returns nil if one is missing.
func Get(raw Raw, path ...string) Raw {
	for _, name := range path {
		within := raw
		raw = nil
		for m := range members(within) {
			if m.is(name) {
				raw = m.Value
				break
			}
		}
	}
	return raw
}

// Get returns the value of a member, or of a path below it, or nil.
func (o Object) Get(name string, path ...string) Raw {
	if i := o.index(name); i >= 0 {
		return Get(o[i].Value, path...)
	}
	return nil
}

func (o Object) index(name string) int {
	for i := range o {
		if o[i].is(name) {
			return i
		}
	}
	return -1
}

// With returns the object with one member replaced in place, or added.
func (o Object) With(name string, value Raw) Object {
	with := append(make(Object, 0, len(o)+1), o...)
	if i := o.index(name); i >= 0 {
		with[i].Value = value
		return with
	}
	return append(with, Field(name, value))
}

// WithDefault returns the object with a member added if it is missing.
func (o Object) WithDefault(name string, value Raw) Object {
	if o.index(name) >= 0 {
		return o
	}
	return o.With(name, value)
}

// Without returns the object less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.ContainsFunc(names, m.is) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// Meta returns the members of the object's _meta.
func (o Object) Meta() Object { return Split(o.Get("_meta")) }

// WithMeta returns the object with _meta replaced, or removed if meta is empty.
func (o Object) WithMeta(meta Object) Object {
	if len(meta) == 0 {
		return o.Without("_meta")
	}
	return o.With("_meta", meta.Raw())
}

// Ambiguous returns the first of names that the object has twice or in another
// case, so that two parsers could disagree on its value.
func (o Object) Ambiguous(names ...string) (string, bool) {
	var seen uint64
	for _, m := range o {
		written := m.decodedName()
		for i, name := range names {
			if len(written) < len(name) || !bytes.EqualFold(written, []byte(name)) {
				continue
			}
			if string(written) != name || seen&(1<<i) != 0 {
				return name, true
			}
			seen |= 1 << i
		}
	}
	return "", false
}

// Len returns the length of the object's encoding, or one more.
func (o Object) Len() int {
	n := 2
	for _, m := range o {
		n += len(m.name) + len(m.Value) + 4
	}
	return n
}

// Append appends the object's encoding to dst.
func (o Object) Append(dst []byte) []byte {
	dst = append(dst, '{')
	for i, m := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(append(append(dst, '"'), m.name...), '"', ':'), m.Value...)
	}
	return append(dst, '}')
}

// Raw returns the object's encoding.
func (o Object) Raw() Raw { return o.Append(make(Raw, 0, o.Len())) }

// Array returns the array of these values.
func Array(values ...Raw) Raw {
	n := 2
	for _, v := range values {
		n += len(v) + 1
	}
	array := append(make(Raw, 0, n), '[')
	for i, v := range values {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, v...)
	}
	return append(array, ']')
}

// String decodes a JSON string, and returns "" for any other value.
func String(raw Raw) string {
	if len(raw) < 2 || raw[0] != '"' {
		return ""
	}
	return Member{name: raw[1 : len(raw)-1]}.Name()
}

// Quote encodes a string. Invalid UTF-8 becomes U+FFFD.
func Quote(s string) Raw { return AppendQuote(make(Raw, 0, len(s)+2), s) }

// Int encodes an integer.
func Int(n int64) Raw { return strconv.AppendInt(nil, n, 10) }

// IsTrue reports whether raw is the value true.
func IsTrue(raw Raw) bool { return string(raw) == "true" }

// Present reports whether raw is there and not null.
func Present(raw Raw) bool { return len(raw) > 0 && string(raw) != "null" }

// Marshal encodes a value of a type that always encodes.
func Marshal(v any, options ...json.Options) Raw {
	raw, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true),
		json.JoinOptions(options...))
	if err != nil {
		panic("wire: " + err.Error())
	}
	return raw
}

// AppendQuote appends the encoding of a string to dst.
func AppendQuote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // It fails only to report a U+FFFD.
	return dst
}

// SplitAround returns the bytes of an object before and after a member's value. The
// member must exist.
func SplitAround(raw Raw, name string) (before, after Raw) {
	for m := range members(raw) {
		if m.is(name) {
			nameEnd := cap(raw) - cap(m.name) + len(m.name) + 1
			start := skipSeparators(raw, nameEnd)
			return raw[:start], raw[start+len(m.Value):]
		}
	}
	panic("wire: no member " + name)
}
