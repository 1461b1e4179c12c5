package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A CachePlace says how programs in a workspace find a cache. It is either a path
// in the home that leads to it, such as "~/.gradle/caches", or a variable that
// holds its path, such as "$GOCACHE".
type CachePlace string

// InHome returns the path under the home, or "" for a variable.
func (p CachePlace) InHome() string { return p.after("~/") }

// Variable returns the variable's name, or "" for a path.
func (p CachePlace) Variable() string { return p.after("$") }

func (p CachePlace) after(prefix string) string {
	if rest, found := strings.CutPrefix(string(p), prefix); found {
		return rest
	}
	return ""
}

// usualCaches are those of the built-in git template. They are variables because
// a tool's default place differs between systems, and because Go reuses what it
// has compiled only if the module cache has the same path in every workspace.
func usualCaches() map[string]CachePlace {
	return map[string]CachePlace{
		"go-build":   "$GOCACHE",
		"go-modules": "$GOMODCACHE",
		"npm":        "$npm_config_cache",
		"pip":        "$PIP_CACHE_DIR",
		"uv":         "$UV_CACHE_DIR",
		"cargo":      "$CARGO_HOME",
	}
}

func checkCaches(caches map[string]CachePlace) error {
	nameOf := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(caches)) {
		place := caches[name]
		if slug, err := Slug(name); err != nil || slug != name {
			return fmt.Errorf("the cache name %q must be 1 to 63 of a-z, 0-9 and inner hyphens", name)
		}
		isInHome := filepath.IsLocal(place.InHome()) && filepath.Clean(place.InHome()) != "."
		if !isInHome && !isName(place.Variable()) {
			return fmt.Errorf(`the cache %s is at %q; write a path in the home, such as "~/.gradle/caches", or a variable to set, such as "$GOCACHE"`,
				name, place)
		}
		cleaned := filepath.Clean(string(place))
		if other, taken := nameOf[cleaned]; taken {
			return fmt.Errorf("the caches %s and %s are both at %q", other, name, place)
		}
		nameOf[cleaned] = name
	}
	return nil
}
