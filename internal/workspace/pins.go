package workspace

import (
	"crypto/sha256"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/store"
)

// FromFile returns the configuration file's templates as it has them now.
// They are reviewed because a template can name paths on the host.
func (ts *Templates) FromFile() review.Settings[config.Template] {
	cfg := ts.config()
	encode := func(t config.Template) []byte {
		data, _ := json.Marshal(t, json.Deterministic(true)) // It was read from JSON.
		return data
	}
	return review.Settings[config.Template]{
		DB: ts.db, Kind: store.TemplateSettings, File: cfg.Path, Editable: ts.review, Entries: cfg.Templates,
		Digest: func(t config.Template) string { return fmt.Sprintf("%x", sha256.Sum256(encode(t))) },
		Define: func(t config.Template) string {
			t.Repo, t.Env = withoutPassword(t.Repo), clients.Mask(config.Server{Env: t.Env}).Env
			return string(encode(t))
		},
	}
}
