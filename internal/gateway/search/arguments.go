package search

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// CheckArguments finds the mistakes that a model makes when it has seen only a
// signature: an argument that is missing, unknown, of the wrong type or not
// among the choices. The rest is for the server, so nothing valid is refused
// and no schema, however it refers to itself, can make the check slow.
func CheckArguments(inputSchema, arguments jsontext.Value) error {
	s, given := decode[schema](inputSchema), decode[map[string]jsontext.Value](arguments)
	properties := decode[map[string]jsontext.Value](s["properties"])
	var mistakes []string
	for _, name := range decode[[]string](s["required"]) {
		if given[name] == nil && decode[schema](properties[name])["default"] == nil {
			mistakes = append(mistakes, fmt.Sprintf("%q is required", name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if properties[name] == nil && string(s["additionalProperties"]) == "false" && s["patternProperties"] == nil {
			mistakes = append(mistakes, fmt.Sprintf("%.80q is not one of its arguments", name))
		} else if want := decode[schema](properties[name]).mismatch(given[name]); want != "" {
			mistakes = append(mistakes, fmt.Sprintf("%q must be %s", name, want))
		}
	}
	if mistakes == nil {
		return nil
	}
	return errors.New(strings.Join(mistakes, "; "))
}

// firstBytes are those with which a value of each type can start.
var firstBytes = map[string]string{"string": `"`, "number": "0", "integer": "0", "boolean": "tf", "array": "[", "object": "{"}

// mismatch describes what a value has to be if it plainly is not that, and
// otherwise returns "".
func (s schema) mismatch(value jsontext.Value) string {
	kind := decode[string](s["type"])
	if first, known := firstBytes[kind]; known && value.Kind() != 'n' && !strings.ContainsRune(first, rune(value.Kind())) {
		return "of type " + kind
	}
	if choices := decode[[]string](s["enum"]); kind == "string" && value.Kind() == '"' && len(choices) > 0 &&
		!slices.Contains(choices, decode[string](value)) {
		return "one of " + string(s["enum"])
	}
	return ""
}
