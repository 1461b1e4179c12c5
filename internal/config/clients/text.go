package clients

import (
	"fmt"
	"runtime"
)

// anyMachine stands for a user's machine that the daemon cannot look at.
var anyMachine = Machine{OS: runtime.GOOS, Home: "~", Project: ".", Getenv: func(string) string { return "" }}

// Parse reads the servers in JSON that was copied from any client's file.
func Parse(text []byte) ([]Entry, error) { return File{machine: anyMachine}.parse(text) }

// Snippet returns a client's usual file, and what that would hold if it only
// started Patchbay.
func (c Client) Snippet(l Launch) (path, text string, err error) {
	d := &Draft{File: anyMachine.files(c, false)[0]}
	if err := d.Add(l, nil); err != nil {
		return "", "", fmt.Errorf("a snippet for %s: %w", c.Name, err)
	}
	return d.File.Path, string(d.text), nil
}
