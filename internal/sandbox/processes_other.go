//go:build !linux

package sandbox

// KillDescendants does nothing here, because only Linux keeps orphans beneath the helper.
func KillDescendants(int) int { return 0 }
