// Package share divides a limited thing, such as a server's call slots, among
// the users who want it.
//
// A lone user may have all that the limit allows. What they hold cannot be
// taken back, since it is work in progress, so a second user is served from a
// reserve instead: past the limit, whoever holds less than an equal share of it
// still gets in, up to twice the limit in all.
package share

// A Tally counts what each holder has. Its zero value is empty. It is not safe
// for concurrent use, so that it can live under its owner's lock.
type Tally struct {
	total int
	held  map[string]int
}

// Total returns what all holders have together.
func (t *Tally) Total() int { return t.total }

// Add changes what a holder has by an amount, which is negative to give some back.
func (t *Tally) Add(holder string, amount int) {
	if t.held == nil {
		t.held = map[string]int{}
	}
	t.total += amount
	if held := t.held[holder] + amount; held > 0 {
		t.held[holder] = held
	} else {
		delete(t.held, holder)
	}
}

// Admits reports whether a holder may take one more slot under a limit. One who
// has none always may, so that no crowd can shut anyone out.
func (t *Tally) Admits(holder string, limit int) bool {
	return t.held[holder] == 0 || t.fits(holder, 1, limit)
}

// AdmitsCostly is Admits for slots that cost too much to promise everyone one,
// such as processes. When there are more holders than slots, the limit stands.
func (t *Tally) AdmitsCostly(holder string, limit int) bool {
	return t.fits(holder, 1, limit)
}

// fits reports whether an amount is within the limit, or else within both the
// holder's share and the reserve.
func (t *Tally) fits(holder string, amount, limit int) bool {
	if t.total+amount <= limit {
		return true
	}
	holders := len(t.held)
	if t.held[holder] == 0 {
		holders++
	}
	equalShare := limit / holders
	return t.held[holder]+amount <= equalShare && t.total+amount <= 2*limit
}
