package cli

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// readSecret asks for a value without showing it, or reads it from a pipe.
func (a *app) readSecret(what string) (string, error) {
	var (
		data []byte
		err  error
	)
	if f, ok := a.stdin.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		a.notef("%s:", what)
		data, err = term.ReadPassword(int(f.Fd()))
	} else {
		data, err = io.ReadAll(a.stdin)
	}
	data, _ = textfile.Decode(data)
	secret := strings.TrimSpace(string(data))
	if err == nil && secret == "" {
		err = usagef("%s: give it on standard input", what)
	}
	return secret, err
}
