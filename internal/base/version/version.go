// Package version says which build of Patchbay this is.
package version

import (
	"runtime/debug"
	"strings"
	"sync"
)

// release is set by the linker in packaged builds.
var release string

// String returns the release, else the module version that Go recorded from
// the repository, else "dev".
var String = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "dev"
})
