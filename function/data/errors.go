package data

import (
	"errors"
	"fmt"
)

// An error from Handle means that nothing was committed. It is an outage, to be
// retried, unless it is marked as permanent.

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanentf makes an error that no retry will cure: a person has to act, and
// the message says how.
func Permanentf(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

// IsPermanent reports whether err wraps an error from Permanentf.
func IsPermanent(err error) bool {
	return errors.As(err, new(permanentError))
}

// Refusal blames one row of a frame.
type Refusal struct {
	Row    int
	Reason string
}
