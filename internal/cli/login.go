package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
)

const (
	loginFile = "login.json"
	loginWait = 10 * time.Minute
)

var errNoSingleSignOn = errors.New("does not offer single sign-on")

// A login is the remote Patchbay that commands go to.
type login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

// savedLogin returns the zero login if there is none.
func savedLogin(home daemon.Home) (l login, err error) {
	data, err := os.ReadFile(home.Path(loginFile))
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(data, &l); err != nil {
		return l, fmt.Errorf(`%s is damaged; run "patchbay login" or "patchbay logout"`, home.Path(loginFile))
	}
	return l, nil
}

func loginCommand(a *app) *cobra.Command {
	var withToken, noBrowser bool
	cmd := &cobra.Command{Use: "login [URL]", Short: "Sign in to a team's Patchbay, and send later commands there", Args: cobra.MaximumNArgs(1)}
	cmd.Flags().BoolVar(&withToken, "with-token", false, "read a token from stdin in place of signing in with a browser")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the address without opening it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		home, err := daemon.DefaultHome()
		if err != nil {
			return err
		}
		l, _ := savedLogin(home) // It is about to be replaced.
		l.URL = strings.TrimRight(cmp.Or(append(args, l.URL)...), "/")
		if !strings.HasPrefix(l.URL, "https://") && !strings.HasPrefix(l.URL, "http://") {
			return usagef("give the address of your team's Patchbay, such as https://patchbay.example.com")
		}
		if withToken {
			l.Token, err = a.readSecret("Token")
		} else {
			l.Token, err = a.signIn(cmd.Context(), l.URL, !noBrowser)
		}
		if err != nil {
			return err
		}
		var me auth.Person
		if err := (&client{Address: endpoint.Address{URL: l.URL, Token: l.Token, Client: http.DefaultClient}}).get(cmd.Context(), "/me", &me); err != nil {
			return err
		}
		data, _ := json.Marshal(l) // Every field encodes.
		if err := cmp.Or(home.Create(), textfile.Write(home.Path(loginFile), append(data, '\n'), 0o600)); err != nil {
			return err
		}
		a.notef(`Signed in to %s as %s (%s). Commands go there until "patchbay logout".`, l.URL, printable(me.Name), me.Role)
		return nil
	}
	return cmd
}

func logoutCommand(a *app) *cobra.Command {
	return &cobra.Command{Use: "logout", Short: "Forget the team's Patchbay, and use this machine's again", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			home, err := daemon.DefaultHome()
			if err == nil {
				err = os.Remove(home.Path(loginFile))
			}
			if errors.Is(err, fs.ErrNotExist) {
				return errors.New("you are not signed in to a team's Patchbay")
			}
			return err
		}}
}

// signIn sends a browser through the provider and back to this process, and
// returns the token that it brings.
func (a *app) signIn(ctx context.Context, base string, open bool) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginWait, fmt.Errorf("the sign-in was not finished within %s", loginWait))
	defer cancel()
	// A daemon that offers sign-in refuses an empty code as a bad request.
	if status, _, err := redeemCode(ctx, base, nil); err != nil {
		return "", err
	} else if status != http.StatusBadRequest {
		return "", fmt.Errorf("%s %w; ask its admin for a token, and use --with-token", base, errNoSingleSignOn)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	verifier := oauth2.GenerateVerifier()
	challenge, answers := oauth2.S256ChallengeFromVerifier(verifier), make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("challenge") != challenge {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "Patchbay: you can close this page, and go back to the terminal.")
		_ = http.NewResponseController(w).Flush() // The browser has gone.
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // It ends by being closed.
	defer serving.Wait()
	defer server.Close()

	address := fmt.Sprintf("%s%s?port=%d&challenge=%s", base, sso.LoginPath, listener.Addr().(*net.TCPAddr).Port, challenge)
	a.notef("Sign in with a browser on this machine:\n  %s", address)
	if open {
		openInBrowser(address)
	}
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case answer := <-answers:
		if answer.Has("error") {
			return "", errors.New(answer.Get("error"))
		}
		status, text, err := redeemCode(ctx, base, url.Values{"code": answer["code"], "verifier": {verifier}})
		if err == nil && status != http.StatusOK {
			return "", errors.New(strings.TrimPrefix(text, "Patchbay: "))
		}
		return text, err
	}
}

func redeemCode(ctx context.Context, base string, form url.Values) (status int, text string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+sso.TokenPath, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", fmt.Errorf("cannot reach %s: %w", base, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
	return resp.StatusCode, strings.TrimSpace(string(body)), err
}
