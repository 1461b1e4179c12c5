package gateway

import (
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// admitToBudget counts a call against the caller's budgets, once however often it
// is tried. Patchbay's own tools that only read or relay are never refused, so
// that someone at the limit can still see how their work stands.
func (c *call) admitToBudget() error {
	t := &c.target
	if !c.gateway.Budgets.IsSet() || c.Method != wire.CallTool || c.isBudgeted {
		return nil
	}
	if t.server.IsBuiltin() && (isFinder(t.server, t.entry) || t.server.Risk(t.entry) == catalog.Reads) {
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
