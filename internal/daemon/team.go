package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/authserver"
	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Team has the options of a daemon that serves more than one machine. None is
// in the configuration file, which agents may be able to edit.
type Team struct {
	// Database is the URL of a PostgreSQL database to use in place of SQLite.
	Database string
	// AdminToken is the admin's token, in place of one in the home.
	AdminToken string
	// PublicURL is where people and clients reach the installation.
	PublicURL string
	// ReplicaURL is where other replicas reach this one, if not at Listen.
	ReplicaURL      string
	TLSCert, TLSKey string
	// RateLimit is how many requests a user may make in a minute, or 0 for any.
	RateLimit  int
	OIDC       sso.Settings
	Kubernetes Kubernetes
	// NoLocalWorkspaces turns off the drivers that run on the daemon's own machine.
	NoLocalWorkspaces bool
}

// inUse reports whether a start without these options would be another daemon.
func (t *Team) inUse() bool {
	return t.Database != "" || t.PublicURL != "" || t.TLSCert != "" || t.RateLimit != 0 || t.NoLocalWorkspaces ||
		t.Kubernetes.Vault == "kubernetes" || t.Kubernetes.WorkspaceImage != ""
}

// checkTeam refuses options that do not fit together, and tidies the URLs.
func (o *Options) checkTeam() (err error) {
	if o.PublicURL, err = origin("--public-url", o.PublicURL); err != nil {
		return err
	}
	if o.ReplicaURL, err = origin("--replica-url", o.ReplicaURL); err != nil {
		return err
	}
	issuer, _ := url.Parse(o.OIDC.Issuer)
	switch {
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.RateLimit < 0:
		return errors.New("--rate-limit must be a number of requests a minute, or 0 for no limit")
	case o.NoAuth && o.PublicURL != "":
		return errors.New("--no-auth cannot go with --public-url, through which other machines come in")
	case o.OIDC.Issuer == "" && o.OIDC.ClientID != "":
		return errors.New("--oidc-client-id needs --oidc-issuer")
	case o.OIDC.Issuer == "" && len(o.OIDC.Organizations) > 0:
		return errors.New("--oidc-org needs --oidc-issuer")
	case o.OIDC.Issuer == "":
	case issuer == nil || issuer.Scheme != "https" && (issuer.Scheme != "http" || !auth.IsLoopback(issuer.Host)):
		return errors.New("--oidc-issuer must be an https:// address")
	case o.PublicURL == "":
		return errors.New("--oidc-issuer needs --public-url, which is what the provider's tokens are for")
	}
	return o.OIDC.CheckOrganizations()
}

// origin returns an address as a browser would name it in Origin.
func origin(flag, address string) (string, error) {
	if address == "" {
		return "", nil
	}
	u, err := url.Parse(address)
	if err != nil || !isBareOrigin(u) {
		return "", fmt.Errorf("%s must be like https://patchbay.example.com, without a path", flag)
	}
	return auth.OriginOf(u), nil
}

// isBareOrigin reports whether a URL has an HTTP scheme and a host, and nothing more.
func isBareOrigin(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.User == nil && strings.Trim(u.Path, "/") == "" && u.RawQuery == "" && u.Fragment == ""
}

// PublicURL is the address to give to people and to other services.
func (d *Daemon) PublicURL() string { return cmp.Or(d.options.PublicURL, d.listenURL) }

// openStore opens the database, the vault and the tokens.
func (d *Daemon) openStore(ctx context.Context) (err error) {
	o, home := &d.options, d.options.Home
	if o.Database != "" {
		d.DB, err = store.OpenPostgres(ctx, o.Database)
	} else {
		d.DB, err = store.Open(ctx, home.Path("patchbay.db"))
	}
	if err != nil {
		return err
	}
	d.onExit(d.DB.Close)
	d.onExit(d.integrity.wait)

	d.Directory = auth.NewDirectory(d.DB)
	d.Auth = auth.New(d.DB)
	d.Auth.TokenFile = home.TokenFile()
	d.Auth.RateLimit, d.Auth.HTTPS = o.RateLimit, strings.HasPrefix(o.PublicURL, "https:")
	if err := d.DB.WithLock(ctx, "start", func() (err error) {
		if d.Vault, err = vault.Open(ctx, vault.Options{DB: d.DB, Backend: d.cluster.secrets, KeyFile: home.Path("master.key"),
			Key: os.Getenv(vault.KeyVariable), OldKey: os.Getenv(vault.OldKeyVariable), Secrets: o.Secrets}); err != nil {
			return err
		}
		return d.Auth.Bootstrap(ctx, home.TokenFile(), o.AdminToken)
	}); err != nil {
		return err
	}
	d.Vault.Secrets().Register("options", o.AdminToken, o.OIDC.ClientSecret)
	d.setUpSignIns()
	d.background(d.Auth.Run)

	if d.DB.Shared() {
		d.background(d.Vault.WatchKeyring)
		if d.Peers, err = replica.Join(ctx, d.DB, cmp.Or(o.ReplicaURL, d.peerURL), d.trustInPeers()); err != nil {
			return err
		}
		d.background(d.Peers.Run)
	}
	return nil
}

// setUpSignIns connects the ways in which people and MCP clients sign in.
func (d *Daemon) setUpSignIns() {
	o := &d.options
	if o.OIDC.Issuer != "" {
		d.sso = &sso.Service{Settings: o.OIDC, URL: o.PublicURL, DB: d.DB, Auth: d.Auth, Vault: d.Vault}
		d.Auth.Provider = d.sso
	}
	d.AuthServer = authserver.New(authserver.Options{DB: d.DB, Auth: d.Auth, PublicURL: o.PublicURL})
	d.Auth.Challenge = d.AuthServer.Challenge
	if o.OIDC.Issuer != "" && o.OIDC.ClientID == "" {
		d.AuthServer.Provider = &authserver.Provider{Issuer: o.OIDC.Issuer, Scopes: o.OIDC.AllScopes()}
	}
	if o.OIDC.ClientID != "" {
		d.Auth.SignIns = append(d.Auth.SignIns, auth.SignIn{Label: "Sign in with your company account", Path: sso.LoginPath})
	}
}
