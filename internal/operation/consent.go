package operation

import (
	"context"
	"errors"
	"net/http"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/authserver"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A ConsentAnswer is a person's yes or no to a client that asks to act for them.
type ConsentAnswer struct {
	authserver.Request
	Agreed bool
}

// A ClientName is the name or the id of an MCP client that has signed in.
type ClientName struct{ Client string }

// Clients has the operations on the MCP clients that sign in with OAuth.
type Clients struct {
	// Review describes a client's request, and Answer gives the address to send the browser on to.
	Review Op[authserver.Request, authserver.Consent]
	Answer Op[ConsentAnswer, string]
	// Revoke deletes the caller's tokens of a client, or for an admin everyone's.
	Revoke Op[ClientName, None]
}

func declareClients(s *Set) (ops Clients) {
	server := s.services.AuthServer
	ops.Review = declare(s, Spec{Name: "review a client's sign-in", Right: access.Own},
		func(ctx context.Context, _ Caller, in authserver.Request) (authserver.Consent, error) {
			return server.Review(ctx, in)
		})
	ops.Answer = declare(s, Spec{Name: "answer a client's sign-in", Right: access.Own},
		func(ctx context.Context, c Caller, in ConsentAnswer) (string, error) {
			consent, err := server.Review(ctx, in.Request)
			if err != nil {
				return "", err
			}
			if consent.Mistake != nil || !in.Agreed {
				return consent.Refusal(), nil
			}
			address, tokenID, err := server.Grant(ctx, c.Identity, consent)
			if err == nil {
				s.recordChange(c, "tokens/create", detailf("%s for the client %q, which returns to %s", tokenID, consent.Client.Name, consent.RedirectURI))
			}
			return address, err
		})
	ops.Revoke = declareAction(s, Spec{Name: "revoke a client's tokens", Right: access.Own},
		func(ctx context.Context, c Caller, in ClientName) error {
			err := s.services.DB.DeleteClientTokens(ctx, in.Client, c.ownerUnless(access.Administer))
			if errors.Is(err, store.ErrNotFound) {
				return fault.NotFound.Errorf(`no client %.100q is signed in; "patchbay tokens list" shows their names`, in.Client)
			}
			return err
		})
	logAs(s, &ops.Revoke, "tokens/revoke", func(in ClientName, _ None) change { return detailf("those of the client %q", in.Client) })
	return ops
}

// IssuerOf returns Patchbay's address as the sender of a request knows it.
func (t Tokenless) IssuerOf(r *http.Request) string { return t.services.AuthServer.IssuerOf(r) }
