package credentials

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Bounds on one user's keys for one server.
const (
	maxFields     = 64
	maxFieldName  = 64
	maxFieldValue = 32 << 10
)

// Save stores a user's keys in place of all that they had for the server.
// Fields without a value are left out.
func (c *Service) Save(ctx context.Context, s Server, user string, fields map[string]string) error {
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	if err := checkFields(fields); err != nil {
		return err
	}
	return c.vault.Put(ctx, s.fieldsKey(user), vault.Record{Fields: fields, Audience: s.audience()})
}

// WithStored returns fields together with some of those that a user has stored.
// Those that wait for confirmation are not passed on to another program or origin this way.
func (c *Service) WithStored(ctx context.Context, s Server, user string, fields map[string]string, keep []string) (map[string]string, error) {
	record, err := c.vault.Get(ctx, s.fieldsKey(user))
	if err != nil {
		return nil, err
	}
	if record.Exists() && record.Audience != s.audience() {
		return nil, fault.Conflict.Errorf(
			"the entry of %q has changed, so its stored fields cannot be kept; confirm it first, or fill in each field", s.Name)
	}
	merged := map[string]string{}
	for _, name := range keep {
		merged[name] = record.Fields[name]
	}
	maps.Copy(merged, fields)
	return merged, nil
}

// checkFields never quotes a name that it refuses, in case a key was put there.
func checkFields(fields map[string]string) error {
	if len(fields) == 0 || len(fields) > maxFields {
		return fault.Invalid.Errorf(`give 1 to %d fields that have values, as in {"fields": {"apiKey": "…"}}`, maxFields)
	}
	fieldOfVariable := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		variable := config.VariableName(name)
		switch {
		case !config.IsFieldName(name) || len(name) > maxFieldName:
			return fault.Invalid.Errorf("a field's name must be a letter and then letters, digits, _ or -, at most %d in all", maxFieldName)
		case fieldOfVariable[variable] != "":
			return fault.Invalid.Errorf("the fields %q and %q would fill the same variable; keep one", fieldOfVariable[variable], name)
		case len(fields[name]) > maxFieldValue || strings.Contains(fields[name], "\x00"):
			return fault.Invalid.Errorf("the field %q must be text of at most %s", name, config.Size(maxFieldValue))
		}
		fieldOfVariable[variable] = name
	}
	return nil
}

// Confirm lets a user's keys be used with an entry whose program or origin has
// changed. If seen is not empty, it must be the [Status.Confirm] that they saw.
func (c *Service) Confirm(ctx context.Context, s Server, user, seen string) error {
	record, err := c.vault.Get(ctx, s.fieldsKey(user))
	if err != nil {
		return err
	}
	if !record.Exists() {
		return fault.Conflict.Errorf(`there are no credentials to confirm; run "patchbay credentials connect %s"`, s.Name)
	}
	record.Audience = s.audience()
	if seen != "" && seen != s.shownAudience() {
		return fault.Conflict.Errorf("the entry of %q has changed again; look at it once more", s.Name)
	}
	return c.vault.Put(ctx, s.fieldsKey(user), record)
}

// Delete removes a user's keys and OAuth grant for a server, if they have any.
func (c *Service) Delete(ctx context.Context, s Server, user string) error {
	return errors.Join(c.vault.Delete(ctx, s.fieldsKey(user)), c.oauth.SignOut(ctx, s.grantKey(user)))
}
