// Package subpath tells whether one file path lies in another, without looking at the disk.
package subpath

import "path/filepath"

// Within reports whether path is dir or lies below it, once both are cleaned. It
// follows no links, and an absolute path is never within a relative one.
func Within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
