package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tailscale/hujson"

	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// Patched returns the entry with a JSON merge patch (RFC 7396) applied, and does
// not check it. A file may have other clients' keys, but in a patch an unknown
// key can only be a mistake, so it is refused.
func (s *Server) Patched(patch wire.Raw) (Server, error) {
	if patch.Kind() != '{' || !patch.IsValid() {
		return Server{}, errors.New(`a change to an entry must be one JSON object, such as {"timeout": "2m"}`)
	}
	if err := checkPatchKeys(patch, reflect.TypeFor[Server]()); err != nil {
		return Server{}, err
	}
	merged, err := jsonpatch.MergePatch(wire.Marshal(s), patch)
	if err != nil {
		return Server{}, err
	}
	return ParseServer(merged)
}

// checkPatchKeys refuses a key that a struct, or a struct within it, does not have.
func checkPatchKeys(patch wire.Raw, of reflect.Type) error {
	fields := map[string]reflect.Type{}
	for field := range of.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields[key] = field.Type
	}
	for _, member := range wire.Split(patch) {
		field, isKnown := fields[member.Name()]
		if !isKnown {
			return fmt.Errorf("an entry has no key %.80q%s", member.Name(), spell.Hint(member.Name(), maps.Keys(fields)))
		}
		if field.Kind() == reflect.Struct {
			if err := checkPatchKeys(member.Value, field); err != nil {
				return err
			}
		}
	}
	return nil
}

// PatchBetween returns the merge patch that turns an entry into the text that a
// person has made of it. That text may be written as a configuration file may.
func PatchBetween(entry wire.Raw, edited []byte) (wire.Raw, error) {
	text := textfile.DecodeOrANSI(edited)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the entry is empty")
	}
	if _, err := ParseServer(text); err != nil {
		return nil, err
	}
	standard, err := hujson.Standardize(append(normalizeLines(text), '\n')) // The line feed ends a last comment.
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(entry, standard)
}
