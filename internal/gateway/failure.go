package gateway

import (
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A toolFailure is an error in carrying out a valid request. For a tool it
// becomes a result with isError, so that the model reads it.
type toolFailure struct{ error }

func (f *toolFailure) Unwrap() error { return f.error }

func forbidden(format string, args ...any) error {
	return &toolFailure{fault.Forbidden.Errorf(format, args...)}
}

// unavailable says that a call did not run, and what to do about its server.
func unavailable(server *catalog.Server, cause error) error {
	advice := server.Health().Action
	if advice != "" {
		advice = "\n" + advice
	}
	return &toolFailure{fault.Unavailable.Errorf("The server %q is not available, so the call did not run: %v%s", server.Name, cause, advice)}
}

// HideKeys returns a call's arguments as a person may be shown them: without the
// secrets that the daemon knows, or those that a built-in tool is being given.
func (g *Gateway) HideKeys(server, tool string, arguments wire.Raw) wire.Raw {
	text := g.Secrets.Text(string(arguments))
	if server == config.Self {
		text = g.keysIn(tool, arguments).Text(text)
	}
	if hidden := wire.Raw(text); text == string(arguments) || hidden.IsValid() {
		return hidden
	}
	return wire.Quote(text) // A secret was more than the inside of a string.
}

// hideSecrets takes secrets out of a failure, since servers quote the keys that
// they refuse. A result that succeeded passes as it is, at no cost.
func hideSecrets(secrets *redact.Set, result wire.Object, err error) (wire.Object, error) {
	if answered, ok := err.(*wire.Error); ok { //nolint:errorlint // One that is wrapped reaches the caller as text.
		return nil, &wire.Error{Code: answered.Code, Message: secrets.Text(answered.Message), Data: secrets.JSON(answered.Data)}
	}
	if err != nil || !wire.IsTrue(result.Get("isError")) {
		return result, secrets.Error(err)
	}
	if cleaned := secrets.JSON(result.Raw()); cleaned != nil {
		return wire.Split(cleaned), nil
	}
	return wire.ErrorResult(secrets.Text(wire.ResultText(result))), nil
}
