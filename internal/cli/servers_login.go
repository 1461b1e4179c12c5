package cli

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/surface/api"
)

func serversLoginCommand(a *app) *cobra.Command {
	var noBrowser bool
	cmd := accountCommand(a, "login NAME", "Sign in to a server that uses OAuth", func(ctx context.Context, c accountClient) error {
		return a.signInToServer(ctx, c, !noBrowser)
	})
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address")
	return cmd
}

// signInToServer takes a person through a server's OAuth sign-in, and reports how it went.
func (a *app) signInToServer(ctx context.Context, c accountClient, openBrowser bool) error {
	var start api.LoginAddress
	if err := c.post(ctx, c.route("login"), nil, &start); err != nil {
		return err
	}
	a.notef("Open this address to sign in to %s:", c.Server)
	if a.json {
		a.printLine(start)
	} else {
		a.printf("%s\n", start.URL)
	}
	a.notef("If your browser ends up on a page that it cannot load, paste that page's address here.")
	if openBrowser && terminalWidth(a.stdout) > 0 {
		openInBrowser(start.URL)
	}
	if err := a.awaitLogin(ctx, c); err != nil {
		return err
	}
	return a.reportAccount(ctx, c)
}

// awaitLogin waits for a sign-in to end, and passes on any address that is
// pasted meanwhile.
func (a *app) awaitLogin(ctx context.Context, c accountClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pasted, outcome := make(chan string), make(chan error, 1)
	go func() { outcome <- c.post(ctx, c.route("login/finish"), api.LoginAddress{}, nil) }()
	go func() { // A read of standard input cannot be interrupted; it ends with the process.
		for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
			select {
			case pasted <- strings.TrimSpace(lines.Text()):
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case err := <-outcome:
			return err
		case address := <-pasted:
			if address == "" {
				continue
			}
			err := c.post(ctx, c.route("login/finish"), api.LoginAddress{URL: address}, nil)
			if p, ok := errors.AsType[*apiError](err); ok && p.status == http.StatusBadRequest {
				a.notef("%v", err)
			}
		}
	}
}

// openInBrowser shows a web address, if this machine has a screen.
func openInBrowser(url string) {
	var cmd *exec.Cmd
	switch {
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", url)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		cmd = exec.Command("xdg-open", url)
	default:
		return
	}
	if err := cmd.Start(); err == nil {
		_ = cmd.Process.Release() // It may be the browser itself, and outlive us.
	}
}
