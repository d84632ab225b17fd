package decode

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	microsPerDay = 24 * 60 * 60 * 1_000_000

	// The years 1 to 9999.
	firstMicros = -62135596800_000_000
	lastMicros  = 253402300799_999_999

	// A bare number that would be a time this close to 1970 is more likely in seconds.
	nearEpochMicros = 100_000_000_000_000
)

var (
	errInfinite  = errors.New("stands for infinity, and the years run from 1 to 9999: declare the column VARCHAR")
	errYears     = errors.New("is outside the years 1 to 9999: check the producer's unit and TIMESTAMP_FORMAT, or declare the column BIGINT")
	errTimeOfDay = errors.New("is a time of day without a date: declare the column VARCHAR or BIGINT")
	errNotDay    = errors.New("has a time of day: declare the column TIMESTAMP")
	errNotDays   = errors.New("is not a count of days since 1970, as a number in a DATE must be: declare the column TIMESTAMP or BIGINT")
	errNotISO    = errors.New("is not a real date in ISO 8601's order, such as 2024-03-01 11:00:00: " +
		"fix the producer, or set TIMESTAMP_FORMAT to its pattern, such as 'dd/MM/yyyy HH:mm'")
)

func (m meaning) isTime() bool { return m >= epochDays && m <= dayNanos }

func (v *value) isNumber() bool { return v.kind >= integer && v.kind <= numeral }

// timeFormat is a source's TIMESTAMP_FORMAT.
type timeFormat struct {
	unit    meaning // of a bare number; plain if not stated
	pattern pattern // of text; nil if not stated
	iso     pattern
	misfit  error // the problem of text that does not follow the pattern
}

func parseTimeFormat(format string) (f timeFormat, err error) {
	f.iso, f.misfit = isoPattern(), errNotISO
	switch lower := strings.ToLower(format); lower {
	case "":
	case "epoch_seconds":
		f.unit = epochSeconds
	case "epoch_millis":
		f.unit = epochMillis
	case "epoch_micros":
		f.unit = epochMicros
	case "epoch_nanos":
		f.unit = epochNanos
	default:
		if strings.HasPrefix(lower, "epoch") {
			return f, errors.New("the units are 'epoch_seconds', 'epoch_millis', 'epoch_micros' and 'epoch_nanos'")
		}
		f.pattern, err = compilePattern(format)
		f.misfit = fmt.Errorf("is not a real time in TIMESTAMP_FORMAT '%s': fix the producer, or change the pattern", format)
	}
	return f, err
}

// toTimestamp returns microseconds since 1970. Unless strict, ISO 8601 does as well as the stated pattern.
func (r *reader) toTimestamp(v *value, strict bool) (int64, error) {
	format := &r.decoder.times
	if v.kind == text && v.meaning != unscaled && v.meaning != encoded {
		s := bytes.TrimSpace(v.bytes)
		if micros, ok := format.pattern.parse(s); ok {
			return micros, nil
		}
		if strict && format.pattern != nil {
			return 0, format.misfit
		}
		if micros, ok := format.iso.parse(s); ok {
			return micros, nil
		}
		if f, ok := nonFinite(s); ok && math.IsInf(f, 0) {
			return 0, errInfinite
		}
		// Digits in quotes are an epoch time only if nothing else could be meant: 202403011100 is not.
		if _, ok := parseNumber(s); !ok || format.unit == plain && !v.meaning.isTime() && !plausibleEpoch(s) {
			return 0, format.misfit
		}
	} else if !v.isNumber() {
		return 0, mismatch(v, "a TIMESTAMP")
	}
	switch {
	case v.meaning.isTime():
		return r.epochTime(v, v.meaning)
	case format.unit != plain:
		return r.epochTime(v, format.unit)
	}
	if v.kind == numeral {
		if micros, ok := format.pattern.parse(v.bytes); ok { // such as yyyyMMddHHmm
			return micros, nil
		}
	}
	if strict && format.pattern != nil {
		return 0, format.misfit
	}
	return r.bareTime(v)
}

// plausibleEpoch tells epoch times from the lengths of yyyyMMdd and yyyyMMddHHmm[ss].
func plausibleEpoch(s []byte) bool {
	digits, _ := cutDigits(s, len(s))
	return len(digits) == 10 || len(digits) == 13 || len(digits) == 16 || len(digits) == 19
}

// bareTime reads milliseconds, and refuses a number that is more likely in another unit.
func (r *reader) bareTime(v *value) (int64, error) {
	micros, problem := r.epochTime(v, epochMillis)
	if problem == nil && (micros == 0 || micros >= nearEpochMicros || micros <= -nearEpochMicros) {
		return micros, nil
	}
	if problem == nil {
		return 0, fmt.Errorf("as epoch milliseconds is %s: set TIMESTAMP_FORMAT = 'epoch_seconds', or 'epoch_millis' if that date is right",
			time.UnixMicro(micros).UTC().Format(time.DateOnly))
	}
	if !errors.Is(problem, errYears) {
		return 0, problem
	}
	unit := "epoch_micros"
	if _, problem := r.epochTime(v, epochMicros); problem != nil {
		unit = "epoch_nanos"
	}
	return 0, fmt.Errorf("as epoch milliseconds is outside the years 1 to 9999: set TIMESTAMP_FORMAT to its unit, such as '%s'", unit)
}

// epochTime converts a count of units since 1970, rounding down to a microsecond.
func (r *reader) epochTime(v *value, unit meaning) (int64, error) {
	if unit >= dayMillis {
		return 0, errTimeOfDay
	}
	if unit == epochDays {
		days, problem := r.toInteger(v)
		if days == math.MaxInt32 || days == math.MinInt32 {
			return 0, errInfinite
		}
		if problem != nil || days < firstMicros/microsPerDay || days > lastMicros/microsPerDay {
			return 0, errNotDays
		}
		return days * microsPerDay, nil
	}
	micros, ok := r.toMicros(v, unit)
	if ok && micros >= firstMicros && micros <= lastMicros && (unit != epochNanos || r.infinity(v) == "") {
		return micros, nil
	}
	if r.infinity(v) != "" {
		return 0, errInfinite
	}
	return 0, errYears
}

func (r *reader) toMicros(v *value, unit meaning) (int64, bool) {
	if v.kind == integer && unit == epochMicros {
		return v.n, true
	}
	if v.kind == integer && unit == epochMillis {
		return v.n * 1000, v.n >= firstMicros/1000 && v.n <= lastMicros/1000
	}
	spelled, problem := r.spell(v)
	n, ok := parseNumber(spelled)
	if problem != nil || !ok {
		return 0, false
	}
	shift := [...]int{epochSeconds: 6, epochMillis: 3, dayMillis: 3, epochNanos: -3, dayNanos: -3}[unit]
	micros, whole, fits := n.scaled(shift)
	if n.negative && !whole {
		micros--
	}
	return micros, fits
}

// infinity spells the numbers that Debezium writes for PostgreSQL's infinite times, and no others.
func (r *reader) infinity(v *value) string {
	switch n, _ := r.toInteger(v); n {
	case 9223372036825200000, math.MaxInt64:
		return "infinity"
	case -9223372036832400000, math.MinInt64:
		return "-infinity"
	default:
		return ""
	}
}

// toDate returns days since 1970.
func (r *reader) toDate(v *value) (int64, error) {
	var micros int64
	var problem error
	switch {
	case v.isNumber() && !v.meaning.isTime():
		micros, problem = r.epochTime(v, epochDays)
	case v.isNumber() || v.kind == text:
		micros, problem = r.toTimestamp(v, false)
	default:
		problem = mismatch(v, "a DATE")
	}
	if problem == nil && micros%microsPerDay != 0 {
		problem = errNotDay
	}
	return micros / microsPerDay, problem
}

// appendTime spells a number whose schema calls it a date or a time.
func (r *reader) appendTime(to []byte, v *value) ([]byte, error) {
	if v.meaning >= dayMillis {
		switch micros, ok := r.toMicros(v, v.meaning); {
		case !ok || micros < 0 || micros > microsPerDay:
			return to, errors.New("is not within a day, as its schema says: declare the column BIGINT")
		case micros == microsPerDay:
			return append(to, "24:00:00"...), nil
		default:
			return time.UnixMicro(micros).UTC().AppendFormat(to, "15:04:05.999999"), nil
		}
	}
	micros, problem := r.epochTime(v, v.meaning)
	if errors.Is(problem, errInfinite) {
		n, _ := r.toInteger(v)
		return append(to, "-infinity"[oneIf(n > 0):]...), nil
	}
	layout := data.TimestampLayout
	if v.meaning == epochDays {
		layout = time.DateOnly
	}
	return time.UnixMicro(micros).UTC().AppendFormat(to, layout), problem
}
