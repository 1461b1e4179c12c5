package auth

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// A refusal is an error that comes with a header for the HTTP response.
type refusal struct {
	error
	header, value string
}

func (r refusal) Unwrap() error { return r.error }

// SetHeaders adds the headers that tell a refused client what to do next.
func SetHeaders(h http.Header, err error) {
	if r, ok := errors.AsType[refusal](err); ok {
		h.Set(r.header, r.value)
	} else if fault.KindOf(err) == fault.Unauthenticated {
		h.Set("WWW-Authenticate", `Bearer realm="patchbay"`)
	}
}

// limiters holds a *rate.Limiter for each user who has made a request.
type limiters struct{ sync.Map }

// Throttle counts a request against its user's rate limit. A minute's
// allowance may be spent at once.
func (s *Service) Throttle(id *Identity) error {
	if s.RateLimit == 0 {
		return nil
	}
	stored, ok := s.limiters.Load(id.UserID)
	if !ok {
		stored, _ = s.limiters.LoadOrStore(id.UserID, rate.NewLimiter(rate.Limit(s.RateLimit)/60, s.RateLimit))
	}
	limiter, now := stored.(*rate.Limiter), time.Now()
	if limiter.AllowN(now, 1) {
		return nil
	}
	missingRequests := max(0, 1-limiter.TokensAt(now))
	seconds := strconv.Itoa(max(1, int(math.Ceil(missingRequests/float64(limiter.Limit())))))
	const message = "%s is over the limit of %d requests a minute, so this one did not run; try again in %s s"
	return refusal{error: fault.Exhausted.Errorf(message, id.UserName, s.RateLimit, seconds), header: "Retry-After", value: seconds}
}
