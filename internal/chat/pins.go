package chat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// FileProviders returns the configuration file's providers as it has them now.
// They are reviewed because a provider is sent transcripts, and any variable of
// the daemon's that it names.
func (m *Models) FileProviders() review.Settings[config.Provider] { return m.providersOf(m.Config()) }

func (m *Models) providersOf(file *config.Config) review.Settings[config.Provider] {
	return review.Settings[config.Provider]{
		DB: m.DB, Kind: store.ProviderSettings, File: file.Path, Editable: m.Review, Entries: file.Providers,
		Digest: func(p config.Provider) string {
			return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.Type, p.BaseURL, p.APIKey)))
		},
		Define: func(p config.Provider) string {
			p.APIKey = maskKey(p.APIKey)
			data, _ := json.Marshal(p) // Every field encodes.
			return string(data)
		},
	}
}

// maskKey keeps only the names of the variables that a key would send.
func maskKey(key string) (masked string) {
	config.Substitute(key, func(v config.Variable) string {
		masked += "${" + v.Name + "}"
		return ""
	})
	if masked == "" && key != "" {
		return "(written in the file)"
	}
	return masked
}
