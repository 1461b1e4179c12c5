package cli

import (
	"cmp"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/daemon"
)

// teamFlags adds the flags of a team's daemon to serve.
func teamFlags(cmd *cobra.Command, t *daemon.Team) {
	f := cmd.Flags()
	f.StringVar(&t.Database, "database", "",
		"the `URL` of a PostgreSQL database, which replicas can share (default: $PATCHBAY_DATABASE, or else SQLite in the home)")
	f.StringVar(&t.PublicURL, "public-url", "", "the `URL` at which people and clients reach Patchbay")
	f.StringVar(&t.ReplicaURL, "replica-url", "", "the `URL` at which other replicas reach this one (default: from --listen)")
	f.StringVar(&t.TLSCert, "tls-cert", "", "serve HTTPS with the certificate chain in this `FILE`")
	f.StringVar(&t.TLSKey, "tls-key", "", "the `FILE` with the certificate's key")
	f.IntVar(&t.RateLimit, "rate-limit", 0, "allow each user `N` requests a minute")
	f.BoolVar(&t.NoLocalWorkspaces, "no-local-workspaces", false, "turn off the local and container drivers, so that no workspace runs on this machine")
	k := &t.Kubernetes
	f.StringVar(&k.Vault, "vault", "database", "the `PLACE` for users' credentials: database or kubernetes")
	f.StringVar(&k.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`, for a daemon outside its cluster")
	f.StringVar(&k.WorkspaceImage, "workspace-image", "", "turn on the kubernetes driver, which copies patchbay from this `IMAGE` into each pod")
	f.StringVar(&k.WorkspaceNamespace, "workspace-namespace", "", "the `NAMESPACE` for workspaces' pods (default: the daemon's)")
	f.StringVar(&k.WorkspaceURL, "workspace-url", "", "the `URL` at which those pods reach Patchbay (default: the public URL)")
	f.StringVar(&t.OIDC.Issuer, "oidc-issuer", "", "let the OpenID Connect provider at this `URL` sign people and MCP clients in")
	f.StringVar(&t.OIDC.ClientID, "oidc-client-id", "", "Patchbay's `ID` at the provider; its secret goes in $PATCHBAY_OIDC_CLIENT_SECRET")
	f.StringArrayVar(&t.OIDC.Scopes, "oidc-scope", nil, "a `SCOPE` to ask for beside openid, profile and email")
	f.StringArrayVar(&t.OIDC.Audiences, "oidc-audience", nil, "an `AUDIENCE` to accept in access tokens beside the public URL")
	f.StringVar(&t.OIDC.GroupsClaim, "oidc-groups-claim", "groups", "the `CLAIM` that lists someone's groups")
	f.StringArrayVar(&t.OIDC.AdminGroups, "oidc-admin-group", nil, "a `GROUP` of admins")
	f.StringArrayVar(&t.OIDC.AuditorGroups, "oidc-auditor-group", nil, "a `GROUP` of auditors")
	f.StringArrayVar(&t.OIDC.MemberGroups, "oidc-member-group", nil, "a `GROUP` of members (default: everyone whom the provider signs in)")
	f.StringArrayVar(&t.OIDC.Organizations, "oidc-org", nil, "put a group's members in an organization at each sign-in, as `GROUP=ORG`")
}

// teamSecrets reads a team's secrets from the environment. They have no flags,
// because anyone can read a process's arguments.
func teamSecrets(t *daemon.Team) {
	t.Database = cmp.Or(t.Database, trimmedEnv("PATCHBAY_DATABASE"))
	t.AdminToken, t.OIDC.ClientSecret = trimmedEnv(auth.AdminTokenVariable), trimmedEnv("PATCHBAY_OIDC_CLIENT_SECRET")
}

func logHandler(format string, w io.Writer) (slog.Handler, error) {
	switch format {
	case "text":
		return slog.NewTextHandler(w, nil), nil
	case "json":
		return slog.NewJSONHandler(w, nil), nil
	}
	return nil, usagef("--log-format must be text or json")
}
