//go:build windows || (darwin && cgo)

package tray

// title is empty because macOS would write it beside the icon.
const title = ""

func checkDesktop() error { return nil }
