package clients

import (
	"fmt"
	"runtime"
)

// anyMachine stands for a user's machine that the daemon cannot look at.
var anyMachine = Machine{OS: runtime.GOOS, Home: "~", Getenv: func(string) string { return "" }}

// Parse reads the servers in JSON that was copied from any client's file.
func Parse(text []byte) ([]Entry, error) {
	document, err := parseDocument("", text)
	if err != nil {
		return nil, err
	}
	f := File{machine: anyMachine}
	entries, err := f.entriesIn(document)
	f.applySurroundings(entries, document)
	return entries, err
}

// Snippet returns a client's usual file, and what that would hold if it only
// started Patchbay.
func (c Client) Snippet(l Launch) (path, text string, err error) {
	d := &draft{file: anyMachine.files(c, c.userFiles, "")[0]}
	err = d.addPatchbay(l, nil)
	if err != nil {
		return "", "", fmt.Errorf("a snippet for %s: %w", c.Name, err)
	}
	return d.file.Path, string(d.text), nil
}
