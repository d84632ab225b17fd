package decode

import (
	"errors"
	"fmt"
)

// The limits that docs/formats.md states. Each bounds the memory or time that
// one record, or one reply of the registry, can cost.
const (
	maxRecordBytes  = 16 << 20
	maxValues       = 500_000 // fields and elements of one record
	maxDepth        = 100
	maxDigits       = 1000               // of a DECIMAL, on either side of its point
	maxWrittenBytes = 2 * maxRecordBytes // what one record's values may grow to as text
	maxReplyBytes   = 4 << 20
	maxReferences   = 100 // schemas that one schema draws in
)

var (
	errTooDeep     = fmt.Errorf("the record is nested more than %d deep, which is the limit: flatten it", maxDepth)
	errTooMany     = fmt.Errorf("the record holds more than %d values, which is the limit: split it", maxValues)
	errOverWritten = fmt.Errorf("takes the record past %d MiB as text, which is the limit: split the record", maxWrittenBytes>>20)
	errTooLarge    = fmt.Errorf("the record is over %d MiB, which is the limit: split it", maxRecordBytes>>20)
)

func isLimit(err error) bool {
	return errors.Is(err, errTooDeep) || errors.Is(err, errTooMany) || errors.Is(err, errOverWritten)
}
