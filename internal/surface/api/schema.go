package api

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// publishedNames are the schemas whose names do not follow from their types'
// packages. Clients are generated from these names, so they never change.
var publishedNames = map[reflect.Type]string{
	reflect.TypeFor[credentials.Status](): "GatewayCredentialStatus",
	reflect.TypeFor[servers.Imported]():   "GatewayImported",
	reflect.TypeFor[servers.Review]():     "GatewayReview",
	reflect.TypeFor[servers.ReviewItem](): "GatewayReviewItem",
}

// schemaName names a type in the OpenAPI document. It puts the package before
// the type's own name, since several packages have a Status.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if published, ok := publishedNames[t]; ok {
		return published
	}
	pkg := path.Base(t.PkgPath())
	needsNoPrefix := slices.Contains([]string{".", "api", "operation", "huma"}, pkg)
	if needsNoPrefix || strings.HasPrefix(strings.ToLower(name), pkg) {
		return name
	}
	return strings.ToUpper(pkg[:1]) + pkg[1:] + name
}

// harnessSchema stands for a [config.Harness] in the OpenAPI document.
type harnessSchema struct{}

// Schema implements huma.SchemaProvider.
func (harnessSchema) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: "The coding agent that takes the turns: " + strings.Join(config.Harnesses, ", ") + ", or the command of any other ACP agent.",
		OneOf:       []*huma.Schema{{Type: huma.TypeString}, r.Schema(reflect.TypeFor[config.HarnessCommand](), true, "")},
	}
}
