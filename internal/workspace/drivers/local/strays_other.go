//go:build !linux

package local

import "context"

// killStrays finds nothing without /proc, so only what the agent ends is ended.
func killStrays(context.Context, string) error { return nil }
