package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// sealEntry returns an entry as it is stored. It may hold literal secrets.
func (g *Gateway) sealEntry(name string, entry config.Server) ([]byte, error) {
	plain, err := json.Marshal(entry)
	return g.vault.Seal(plain, "entry "+name), err
}

func (g *Gateway) openEntry(row store.Server) (entry config.Server, err error) {
	plain, err := g.vault.Unseal(row.Definition, "entry "+row.Name)
	if err == nil {
		err = json.Unmarshal(plain, &entry)
	}
	if err != nil {
		return entry, fmt.Errorf("the stored entry of %s: %w", row.Name, err)
	}
	return entry, nil
}

// forgetNamed deletes the credentials of the stored server that has a name.
func (g *Gateway) forgetNamed(ctx context.Context, name string) error {
	rows, err := g.db.Servers(ctx)
	for _, row := range rows {
		if row.Name == name {
			return g.vault.DeleteAllOf(ctx, row.ID)
		}
	}
	return err
}

// conceal takes secrets out of a failure, since servers quote the keys that
// they refuse. A result that succeeded passes as it is, at no cost.
func (g *Gateway) conceal(result wire.Object, err error) (wire.Object, error) {
	if refusal, ok := errors.AsType[*wire.Error](err); ok && err == error(refusal) { //nolint:errorlint // One that is wrapped is shown as text.
		return nil, &wire.Error{Code: refusal.Code, Message: g.secrets.Text(refusal.Message), Data: g.secrets.JSON(refusal.Data)}
	} else if err != nil || !wire.IsTrue(result.Get("isError")) {
		return result, g.secrets.Error(err)
	}
	if raw := g.secrets.JSON(result.Raw()); raw != nil {
		return wire.Split(raw), nil
	}
	return wire.ErrorResult(g.secrets.Text(wire.ResultText(result))), nil
}
