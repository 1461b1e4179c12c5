package operation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewToken is a token to make.
type NewToken struct {
	User      string `json:"user,omitempty" doc:"Defaults to the caller."`
	Name      string `json:"name,omitempty" maxLength:"100" doc:"What the token is for."`
	Agent     bool   `json:"agent,omitempty" doc:"Give it an agent's rights."`
	Profile   string `json:"profile,omitempty" doc:"Bind it to a profile, and shut it out if that is deleted."`
	ExpiresIn string `json:"expires_in,omitempty" example:"30d"`
}

// A CreatedToken is the only answer that has the token itself.
type CreatedToken struct {
	store.Token
	Secret    string `json:"token"`
	Shortened bool   `json:"shortened,omitempty" doc:"It expires sooner than was asked, since it cannot outlast the token that made it."`
}

// A TokenID names a token.
type TokenID struct{ ID string }

// Tokens has the operations on what callers prove themselves with.
type Tokens struct {
	// List gives the caller's tokens, or everyone's to an admin or an auditor.
	List Op[None, []store.Token]
	// Profiles gives the names of those that a token can be bound to.
	Profiles Op[None, []string]
	Create   Op[NewToken, CreatedToken]
	// Revoke deletes one of the caller's tokens, or for an admin anyone's.
	Revoke Op[TokenID, None]
	// CreateLink gives a code with which one browser can sign in as the caller.
	CreateLink Op[None, string]
}

// ownerUnless returns the user to whose tokens a query is limited: the caller, or nobody if they have a right.
func (c Caller) ownerUnless(right access.Right) string {
	if c.may(right) {
		return ""
	}
	return c.UserID
}

func declareTokens(s *Set) (ops Tokens) {
	ops.List = declare(s, Spec{Name: "list tokens", Right: access.Browse},
		func(ctx context.Context, c Caller, _ None) ([]store.Token, error) {
			return s.services.DB.Tokens(ctx, c.ownerUnless(access.Audit))
		})
	ops.Profiles = declare(s, Spec{Name: "list profiles", Right: access.Browse},
		func(context.Context, Caller, None) ([]string, error) {
			return slices.Sorted(maps.Keys(s.services.Gateway.Config().Profiles)), nil
		})
	ops.Create = declare(s, Spec{Name: "make a token", Right: access.Own}, s.createToken)
	ops.Revoke = declareAction(s, Spec{Name: "revoke a token", Right: access.Own},
		func(ctx context.Context, c Caller, in TokenID) error {
			err := s.services.Auth.Revoke(ctx, in.ID, c.ownerUnless(access.Administer))
			if errors.Is(err, store.ErrNotFound) {
				return fault.NotFound.Errorf(`there is no such token; "patchbay tokens list" shows their ids`)
			}
			return err
		})
	ops.CreateLink = declare(s, Spec{Name: "make a sign-in link", Right: access.Browse},
		func(ctx context.Context, c Caller, _ None) (string, error) {
			return s.services.Auth.CreateLink(ctx, c.Identity)
		})
	return ops
}

func (s *Set) createToken(ctx context.Context, c Caller, in NewToken) (created CreatedToken, err error) {
	if err := access.Require(c.Identity, access.Own, access.Token{User: in.User}); err != nil {
		return created, err
	}
	request := auth.TokenRequest{Name: in.Name, Scope: store.Scope{Agent: in.Agent}}
	if in.Profile != "" {
		if err := s.services.Gateway.Fleet.Roster().Policy.CheckProfile(in.Profile); err != nil {
			return created, err
		}
		request.Scope.Profiles = []string{in.Profile}
	}
	if in.ExpiresIn != "" {
		lifetime, err := config.ParseDuration(in.ExpiresIn)
		if err != nil {
			return created, fault.Invalid.Errorf("expires_in: %w", err)
		}
		request.Lifetime = time.Duration(lifetime)
	}
	user, err := s.services.Directory.Person(ctx, cmp.Or(in.User, c.UserID))
	if err != nil {
		return created, err
	}
	if user.Disabled {
		return created, fault.Conflict.Errorf(`%s is disabled; run "patchbay users enable %[1]s" first`, user.Name)
	}
	request.UserID = user.ID
	created.Shortened = c.EndsWithin(request.Lifetime)
	created.Secret, created.Token, err = s.services.Auth.CreateToken(ctx, c.Identity, request)
	return created, err
}
