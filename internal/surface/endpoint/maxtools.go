package endpoint

import (
	"net/http"
	"strconv"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway"
)

// paramMaxTools is the query parameter by which a client says how many tools it can take.
const paramMaxTools = "max_tools"

// maxToolsOf returns the most tools that a request's client can take, or 0 if it does not say.
func maxToolsOf(r *http.Request) (int, error) {
	if r.URL.RawQuery == "" || !r.URL.Query().Has(paramMaxTools) {
		return 0, nil
	}
	limit, err := strconv.Atoi(r.URL.Query().Get(paramMaxTools))
	if err != nil || limit < gateway.LeanBuiltins {
		return 0, fault.Invalid.Errorf("%s must be a number of at least %d", paramMaxTools, gateway.LeanBuiltins)
	}
	return limit, nil
}
