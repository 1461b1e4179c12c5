package workspace

import (
	"context"
	"net/url"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// credentialKey names a user's credential for the origin of an HTTP URL, so one
// stored for https is never sent over http. It reports false for other addresses.
func credentialKey(userID, address string) (vault.Key, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil {
		return vault.Key{}, false
	}
	return vault.Key{Subject: "git", UserID: userID, Kind: u.Scheme + "://" + strings.ToLower(u.Host)}, true
}

// SetCredential stores the token, or "user:password", with which the daemon
// clones and pushes for the caller at a host. An empty one removes it.
func (g *Git) SetCredential(ctx context.Context, c *auth.Identity, host, credential string) error {
	if !strings.Contains(host, "://") {
		host = "https://" + host
	}
	key, ok := credentialKey(c.UserID, host)
	credential = strings.TrimSpace(credential)
	switch {
	case !ok:
		return fault.Invalid.Errorf("the host must be a name such as github.com, or an http or https URL")
	case strings.ContainsFunc(credential, unicode.IsControl):
		return fault.Invalid.Errorf("the credential must be one line: a token, or USER:PASSWORD")
	case credential == "":
		return g.vault.Delete(ctx, key)
	}
	user, password, found := strings.Cut(credential, ":")
	if !found {
		user, password = "x-access-token", credential
	}
	// The user is no secret, and as a field it would be redacted wherever it appeared.
	return g.vault.Put(ctx, key, vault.Record{Fields: map[string]string{user: password}, Audience: key.Kind})
}

// credentialVariables offer the owner's credential to the repository's origin alone, so
// that a redirect does not get it. Other helpers are turned off: they would store it.
func (g *Git) credentialVariables(ctx context.Context, ownerID, repo string) (env []string, err error) {
	key, ok := credentialKey(ownerID, repo)
	if !ok {
		return nil, nil
	}
	record, err := g.vault.Get(ctx, key)
	for user, password := range record.Fields {
		// Unlike arguments, a process's environment is private.
		const helper = `!f() { printf 'username=%s\npassword=%s\n' "$PATCHBAY_GIT_USER" "$PATCHBAY_GIT_PASSWORD"; }; f`
		env = append(env, "PATCHBAY_GIT_USER="+user, "PATCHBAY_GIT_PASSWORD="+password, "GIT_CONFIG_COUNT=2",
			"GIT_CONFIG_KEY_0=credential.helper", "GIT_CONFIG_VALUE_0=",
			"GIT_CONFIG_KEY_1=credential."+key.Kind+".helper", "GIT_CONFIG_VALUE_1="+helper)
	}
	return env, err
}
