package web

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// numberInput is a field for a number, which is empty for zero.
func numberInput[N int | int64 | float64](name, label string, value N, placeholder string) input {
	in := input{name: name, label: label, placeholder: placeholder}
	if value != 0 {
		in.value = strconv.FormatFloat(float64(value), 'f', -1, 64)
	}
	return in
}

// readNumber sets a number from a form's field, or to zero if that is empty.
func readNumber[N int | int64 | float64](r request, name, label string, to *N) error {
	const largest = 1 << 53 // Every whole number up to this is exact.
	value, err := strconv.ParseFloat(cmp.Or(r.field(name), "0"), 64)
	if err != nil || !(value >= 0 && value <= largest) || float64(N(value)) != value {
		_, isFraction := any(*to).(float64)
		example := pick(isFraction, "2.5", "32000")
		return fault.Invalid.Errorf("%s must be a number such as %s, and not %q", label, example, r.field(name))
	}
	*to = N(value)
	return nil
}

// cost shows a spend, or nothing for zero.
func cost(spend float64) string {
	switch {
	case spend == 0:
		return ""
	case spend < 0.1:
		return fmt.Sprintf("$%.4f", spend)
	}
	return fmt.Sprintf("$%.2f", spend)
}
