//go:build e2e

// Command acpagent is the tests' coding agent as a static program, which runs in any container.
package main

import "github.com/patchbay/patchbay/internal/chat/acp/acptest"

func main() { acptest.Main() }
