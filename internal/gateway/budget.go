package gateway

import (
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// isFreeOfBudgets reports whether a tool is one of Patchbay's own that only reads or relays.
// Those are never refused, so that someone at the limit can still see how their work stands.
func isFreeOfBudgets(server *catalog.Server, tool *catalog.Entry) bool {
	return server.IsBuiltin() && (isFinder(server, tool) || server.Risk(tool) == catalog.Reads)
}

// admitToBudget counts a call against the caller's budgets, once however often it is tried.
func (c *call) admitToBudget() error {
	t := &c.target
	if !c.gateway.Budgets.IsSet() || c.Method != wire.CallTool || c.isBudgeted {
		return nil
	}
	if isFreeOfBudgets(t.server, t.entry) {
		return nil
	}
	if err := c.gateway.Budgets.AdmitCall(c.caller.Identity); err != nil {
		return &toolFailure{err}
	}
	c.isBudgeted = true
	return nil
}

// refundIfDenied takes a call that was denied after all off the caller's budgets.
func (c *call) refundIfDenied(err error) {
	if c.isBudgeted && fault.KindOf(err) == fault.Forbidden {
		c.gateway.Budgets.RefundCall(c.caller.Identity)
	}
}
