package web

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"sync"
)

//go:embed assets
var assets embed.FS

// assetVersion changes with any asset, so that browsers can keep them for good.
var assetVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(assets, "assets/*") // The pattern is sound, and the files are embedded.
	vendored, _ := fs.Glob(assets, "assets/xterm/*")
	for _, name := range append(names, vendored...) {
		content, _ := assets.ReadFile(name)
		hash.Write(content)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
})

func assetURL(name string) string { return link("/assets/"+name, "v", assetVersion()) }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", `"`+assetVersion()+`"`)
	w.Header().Set("Cache-Control", pick(r.FormValue("v") == assetVersion(), "max-age=31536000, immutable", "no-cache"))
	http.ServeFileFS(w, r, assets, r.URL.Path)
}
