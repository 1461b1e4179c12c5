package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// parseArguments returns the arguments that a condition reads, as CEL's values.
// The others stay bytes, however large they are.
func parseArguments(raw wire.Raw, read namesRead) (map[string]any, error) {
	if !wire.Present(raw) {
		return nil, nil
	}
	if raw.Kind() != '{' {
		return nil, errors.New("the arguments are not an object")
	}
	if err := wire.CheckMembers("the arguments", raw); err != nil {
		return nil, err
	}
	members := wire.Split(raw)
	if err := checkNamesDiffer(members); err != nil {
		return nil, err
	}
	if read.isWhole {
		if err := wire.CheckValues("the arguments", raw); err != nil {
			return nil, err
		}
	}
	args := map[string]any{}
	for _, member := range members {
		name := member.Name()
		if !read.isWhole && !slices.Contains(read.names, name) {
			continue
		}
		var err error
		if args[name], err = parseArgument(name, member.Value); err != nil {
			return nil, err
		}
	}
	return args, nil
}

// checkNamesDiffer refuses a name that is given twice, in any case: the server
// might read the one that the condition did not.
func checkNamesDiffer(members wire.Object) error {
	if len(members) < 2 {
		return nil
	}
	seen := map[string]bool{}
	for _, member := range members {
		folded := strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, member.Name())
		if seen[folded] {
			return fmt.Errorf("the argument %q is given twice", folded)
		}
		seen[folded] = true
	}
	return nil
}

func parseArgument(name string, value wire.Raw) (any, error) {
	if isPlainText := value.Kind() == '"' && bytes.IndexByte(value, '\\') < 0 && utf8.Valid(value); isPlainText {
		return wire.String(value), nil // Most are, and a decoder costs more than the whole condition.
	}
	if err := wire.CheckValues(name, value); err != nil {
		return nil, err
	}
	return parseValue(jsontext.NewDecoder(bytes.NewBuffer(value)))
}

// parseValue reads JSON into the dynamic values that CEL takes, and keeps
// integers exact.
func parseValue(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for d.PeekKind() != '}' {
			key, err := d.ReadToken()
			if err != nil {
				return nil, err
			}
			name := key.String()
			object[name], err = parseValue(d)
			if err != nil {
				return nil, err
			}
		}
		_, err := d.ReadToken()
		return object, err
	case '[':
		list := []any{}
		for d.PeekKind() != ']' {
			element, err := parseValue(d)
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		_, err := d.ReadToken()
		return list, err
	case '0':
		if n, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return n, nil
		}
		if n, err := strconv.ParseUint(token.String(), 10, 64); err == nil {
			return n, nil
		}
		return strconv.ParseFloat(token.String(), 64)
	case '"':
		return token.String(), nil
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}
