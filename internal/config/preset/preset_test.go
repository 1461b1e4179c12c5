package preset_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/patchbay/patchbay/internal/config/preset"
)

func TestEachPresetDescribesItsFieldsUnderAnyName(t *testing.T) {
	for _, p := range preset.All() {
		var args []string
		if p.TakesDirectories {
			args = []string{"/srv"}
			if _, err := p.For(p.Name); err == nil {
				t.Errorf("%s did without directories", p.Name)
			}
		}
		entry, err := p.For("My Copy", args...)
		if err != nil || entry.Check() != nil || preset.Of(&entry).Name != p.Name {
			t.Fatalf("%s: %+v, %v", p.Name, entry, err)
		}
		if diff := cmp.Diff(p.Fields, preset.Fields("my-copy", &entry), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: the entry takes other fields than it describes:\n%s", p.Name, diff)
		}
	}
}
