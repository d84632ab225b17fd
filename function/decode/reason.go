package decode

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// quotedBytes is how much of a value a reason shows.
const quotedBytes = 60

// quote shows bytes from a record as short, printable text.
func quote(b []byte) string {
	if len(b) > quotedBytes {
		return strconv.Quote(string(b[:quotedBytes])) + "…"
	}
	return strconv.Quote(string(b))
}

// printable shortens another package's message, which may repeat any bytes that it was given.
func printable(err error) string {
	const limit = 300
	message := err.Error()
	if len(message) > limit {
		message = message[:limit] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(message, "\x00", `\x00`), "?")
}

// misfit is a value that its column cannot take.
type misfit struct {
	path    string // such as items[2].price
	value   string
	problem error // completes "which …", and ends with a remedy
}

func (m *misfit) Error() string {
	return fmt.Sprintf("field %s holds %s, which %s", m.path, m.value, m.problem)
}

// within prefixes a misfit's path with the name or [index] that led to it.
func within(step string, err error) error {
	if m, ok := errors.AsType[*misfit](err); ok {
		if m.path != "" && m.path[0] != '[' {
			step += "."
		}
		m.path = step + m.path
	}
	return err
}

// show spells a value for a reason.
func (r *reader) show(v *value) string {
	switch v.kind {
	case text, binary:
		return quote(v.bytes)
	case object:
		return "an object"
	case array:
		return "an array"
	default:
		bare := *v
		bare.meaning = plain
		spelled, _ := r.appendText(nil, &bare) // a plain scalar always has a spelling
		return strings.Replace(quote(spelled), `"`, "", 2)
	}
}

// outage is a failure that is no record's fault.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// IsOutage reports whether an error is no record's fault, as when the registry is down.
func IsOutage(err error) bool {
	_, ok := errors.AsType[outage](err)
	return ok
}
