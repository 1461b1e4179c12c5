package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// maxFileSize leaves room for ~/.claude.json, which also holds history.
const maxFileSize = 64 << 20

// lenient reads JSON as the clients do.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, so it is hardly a client's configuration", path, maxFileSize>>20)
	}
	return data, err
}

// readDocument returns the content of a file as plain JSON.
func readDocument(path string) (jsontext.Value, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	document, err := parseDocument(path, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return document, nil
}

func isTOML(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

// parseDocument turns the text of a file, which is TOML or JSON with comments,
// into a plain JSON object.
func parseDocument(path string, text []byte) (jsontext.Value, error) {
	text = textfile.DecodeOrANSI(text)
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if isTOML(path) {
		return tomlToJSON(text)
	}
	root, err := parseJSON(bytes.Clone(text))
	if err != nil {
		return nil, err
	}
	root.Standardize()
	return bytes.TrimSpace(root.Pack()), nil
}

// An object is a JSON object whose members are decoded only when needed.
type object map[string]jsontext.Value

// asObject returns nil for any other kind of value.
func asObject(v jsontext.Value) object {
	var o object
	err := json.Unmarshal(v, &o, lenient)
	if err != nil {
		return nil
	}
	return o
}

// valueAt returns the value that a path of members leads to, or nil.
func valueAt(v jsontext.Value, path ...string) jsontext.Value {
	for _, name := range path {
		v = asObject(v)[name]
	}
	return v
}

// asString returns "" for any other kind of value.
func asString(v jsontext.Value) string {
	var text string
	_ = json.Unmarshal(v, &text, lenient) // It stays empty.
	return text
}

// inOrder yields an object's members in the order of the file.
func inOrder(v jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		if v.Kind() != '{' {
			return
		}
		// The value has been parsed before, so none of these reads can fail.
		decoder := jsontext.NewDecoder(bytes.NewReader(v), lenient)
		_, _ = decoder.ReadToken()
		for decoder.PeekKind() == '"' {
			token, _ := decoder.ReadToken()
			name := token.String()
			value, _ := decoder.ReadValue()
			if !yield(name, value.Clone()) {
				return
			}
		}
	}
}

// decode reads a value that may be absent. Its error names the member that is
// wrong, but not its value, which may be a key.
func decode(raw jsontext.Value, into any) error {
	if raw == nil {
		return nil
	}
	err := json.Unmarshal(raw, into, lenient)
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%q has the wrong type", strings.TrimPrefix(string(e.JSONPointer), "/"))
	}
	return err
}

// encode returns the JSON of a value that is known to have one.
func encode(v any) jsontext.Value {
	data, _ := json.Marshal(v, json.Deterministic(true), lenient)
	return data
}

// unreadMembers lists the members of an object that say something, and that
// none of the given structs has a field for.
func unreadMembers(raw jsontext.Value, structs ...reflect.Type) []string {
	var read, unread []string
	for _, t := range structs {
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			read = append(read, name)
		}
	}
	for name, value := range inOrder(raw) {
		_ = value.Compact() // It is valid.
		isEmpty := slices.Contains([]string{"null", "false", `""`, "[]", "{}"}, string(value))
		if !isEmpty && !slices.Contains(read, name) {
			unread = append(unread, name)
		}
	}
	return unread
}
