package decode

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// collapser returns how a well-known message becomes one value, or nil for any other.
func collapser(d protoreflect.MessageDescriptor) func([]value) (value, error) {
	// A schema could define one of these names for itself, so the fields are counted too.
	is := func(fields int, names ...protoreflect.FullName) bool {
		return d.Fields().Len() == fields && slices.Contains(names, d.FullName())
	}
	switch {
	case is(1, "google.protobuf.DoubleValue", "google.protobuf.FloatValue", "google.protobuf.Int64Value", "google.protobuf.UInt64Value",
		"google.protobuf.Int32Value", "google.protobuf.UInt32Value", "google.protobuf.BoolValue", "google.protobuf.StringValue",
		"google.protobuf.BytesValue", "google.protobuf.Struct", "google.protobuf.ListValue", "google.type.Decimal"):
		return func(fields []value) (value, error) { return fields[0], nil }
	case is(6, "google.protobuf.Value"):
		return collapseValue
	case is(2, "google.protobuf.Timestamp"):
		return collapseTimestamp
	case is(3, "google.type.Date"):
		return collapseDate
	case is(4, "google.type.TimeOfDay"):
		return collapseTimeOfDay
	case is(3, "confluent.type.Decimal"):
		return collapseDecimal
	default:
		return nil
	}
}

func collapseValue(fields []value) (value, error) {
	for _, field := range fields[1:] { // the first stands for null
		if field.kind != null {
			return field, nil
		}
	}
	return value{}, nil
}

func collapseTimestamp(fields []value) (value, error) {
	seconds, nanos := fields[0].n, fields[1].n
	if seconds < firstMicros/1_000_000 || seconds > lastMicros/1_000_000 || nanos < 0 || nanos >= 1e9 {
		return value{}, errors.New("a Timestamp is outside the years 1 to 9999")
	}
	return value{kind: integer, meaning: epochMicros, n: seconds*1_000_000 + nanos/1000}, nil
}

func collapseDate(fields []value) (value, error) {
	y, m, d := int(fields[0].n), time.Month(fields[1].n), int(fields[2].n)
	date := time.Date(y, m, d, 0, 0, 0, 0, time.UTC)
	if y < 1 || y > 9999 || date.Year() != y || date.Month() != m || date.Day() != d {
		// Such as a birthday without a year, which a STRUCT can still take.
		return value{}, errPartial
	}
	return value{kind: integer, meaning: epochDays, n: date.UnixMicro() / microsPerDay}, nil
}

// errPartial leaves a message as it is.
var errPartial = errors.New("not a whole value")

func collapseTimeOfDay(fields []value) (value, error) {
	seconds := (fields[0].n*60+fields[1].n)*60 + fields[2].n
	return value{kind: integer, meaning: dayMicros, n: seconds*1_000_000 + fields[3].n/1000}, nil
}

func collapseDecimal(fields []value) (value, error) {
	digits, scale := fields[0].bytes, fields[2].n
	if scale < -maxDigits || scale > maxDigits {
		return value{}, errors.New("a Decimal's scale is past the limit")
	}
	if len(digits) == 0 {
		return value{kind: integer}, nil
	}
	return value{kind: binary, meaning: unscaled, bytes: digits, scale: int16(scale)}, nil
}
