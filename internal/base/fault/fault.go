// Package fault marks the errors that a user or a model may see, and says what
// kind of failure each is so that every surface reports it the same way.
package fault

import (
	"errors"
	"fmt"
	"net/http"
)

// A Kind classifies a failure by what the caller can do about it.
type Kind int

// The kinds of failure. An unmarked error is Internal.
const (
	Internal Kind = iota
	Invalid
	Unauthenticated
	Forbidden
	NotFound
	Conflict
	Exhausted
	Unavailable
)

type marked struct {
	error
	kind Kind
}

func (m marked) Unwrap() error { return m.error }

// Errorf returns an error of this kind. Its text is shown to the caller, so it
// must hold no secret.
func (k Kind) Errorf(format string, args ...any) error {
	return marked{error: fmt.Errorf(format, args...), kind: k}
}

// KindOf returns the kind of the outermost marked error in err's chain.
func KindOf(err error) Kind {
	m, _ := errors.AsType[marked](err)
	return m.kind
}

type advised struct {
	error
	advice string
}

func (a advised) Error() string { return a.error.Error() + "; " + a.advice }
func (a advised) Unwrap() error { return a.error }

// WithCommand returns err followed by advice on the command that cures it.
func WithCommand(err error, format string, args ...any) error {
	return advised{error: err, advice: fmt.Sprintf(format, args...)}
}

// WithoutCommand undoes WithCommand, for a surface that has buttons instead.
func WithoutCommand(err error) error {
	if a, ok := err.(advised); ok { //nolint:errorlint // One that is wrapped is part of another text.
		return a.error
	}
	return err
}

// Status returns the HTTP status that reports this kind of failure.
func (k Kind) Status() int {
	return [...]int{
		Internal:        http.StatusInternalServerError,
		Invalid:         http.StatusBadRequest,
		Unauthenticated: http.StatusUnauthorized,
		Forbidden:       http.StatusForbidden,
		NotFound:        http.StatusNotFound,
		Conflict:        http.StatusConflict,
		Exhausted:       http.StatusTooManyRequests,
		Unavailable:     http.StatusServiceUnavailable,
	}[k]
}
