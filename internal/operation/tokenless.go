package operation

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
)

// Tokenless has what is asked for by those who hold no user's token: browsers
// and providers during a sign-in, and the agents inside workspaces. Each method
// checks the proof that its own caller has.
type Tokenless struct{ services Services }

// OAuthCallback ends the sign-in that the query's state belongs to, and returns
// a sentence about who is now signed in.
func (t Tokenless) OAuthCallback(ctx context.Context, query url.Values) (string, error) {
	return t.services.Credentials.OAuth().Callback(ctx, query)
}

// OAuthClientMetadata returns the public document that describes Patchbay to
// authorization servers.
func (t Tokenless) OAuthClientMetadata() ([]byte, error) {
	return json.Marshal(t.services.Credentials.OAuth().Metadata())
}

// WorkspaceKeys gives a workspace's agent, which proves itself with its secret,
// the owner's keys for one of that workspace's approved servers.
func (t Tokenless) WorkspaceKeys(ctx context.Context, workspaceID, secret, server string) (map[string]string, error) {
	owner, err := t.services.Workspaces.Hosts.AuthenticateAgent(ctx, workspaceID, secret)
	if err == nil {
		return t.services.Registry.ProjectKeys(ctx, owner, workspaceID, server)
	}
	// A user's token is known but forbidden here. Anything else is simply unknown.
	_, unknown := t.services.Auth.Authenticate(ctx, secret)
	return nil, cmp.Or(unknown, err)
}
