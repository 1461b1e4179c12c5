// Package internal holds Patchbay's packages, and the test of their order.
package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are the packages from the top down. A package may import only those
// that come after it. One that is not named here, such as a driver or a
// package of test fixtures, stands in the layer of the nearest folder that is.
var layers = strings.Fields(`
	cli cli/tray
	daemon
	surface/web surface/api surface/endpoint surface/builtin
	operation
	project
	chat chat/acp chat/llm
	gateway gateway/servers gateway/fleet gateway/credentials gateway/learning gateway/catalog gateway/search gateway/budget gateway/activity
	workspace workspace/agent workspace/sources workspace/transfer
	upstream
	script
	sandbox
	access access/authserver access/sso access/policy access/review access/auth
	telemetry
	config/clients config/preset config
	store/replica store/vault store
	base/kube base/redact base/wire base/share base/fault base/panics base/wake base/duplex base/spell base/hostlist base/wildcard base/gitignore
	base/patch base/seeded base/subpath base/textfile base/version`)

const internalPrefix = "github.com/patchbay/patchbay/internal/"

// layerOf returns a package's position in layers, or -1 if it has none.
func layerOf(importPath string) int {
	folders := strings.Split(strings.TrimPrefix(importPath, internalPrefix), "/")
	for depth := len(folders); depth > 0; depth-- {
		if layer := slices.Index(layers, strings.Join(folders[:depth], "/")); layer >= 0 {
			return layer
		}
	}
	return -1
}

// TestImportsPointDown reads the packages through `go list`, which the test
// cache cannot see, so `make test` runs it with -count=1.
func TestImportsPointDown(t *testing.T) {
	listed, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listed)) {
		paths := strings.Fields(line)
		importer, imports := paths[0], paths[1:]
		if !strings.HasPrefix(importer, internalPrefix) {
			continue
		}
		if layerOf(importer) < 0 {
			t.Errorf("%s has no place in the layers", importer)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, internalPrefix) && layerOf(imported) < layerOf(importer) {
				t.Errorf("%s imports %s, which is above it", importer, imported)
			}
		}
	}
}
