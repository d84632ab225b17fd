package draft

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// timeColumn is a column of times, and the TIMESTAMP_FORMAT that it needs.
type timeColumn struct {
	*column
	format string
	mayBe  string // a format that would read it differently, and that the sample does not rule out
}

// findTimes declares the columns of times, and settles the stream's one TIMESTAMP_FORMAT.
func (d *drafter) findTimes(ctx context.Context) error {
	if _, err := decode.New(timeSource(d.TimestampFormat), nil); err != nil {
		return err
	}
	if d.Timestamp != "" {
		if d.eventTime = d.column(d.Timestamp); d.eventTime == nil {
			return fmt.Errorf("--timestamp names %q, which is not a field of the sample: choose from %s", d.Timestamp, names(d.columns))
		}
	}
	var times []timeColumn
	for _, c := range d.columns {
		if t, ok := d.asTime(ctx, c); ok {
			times = append(times, t)
		} else if c == d.eventTime {
			return fmt.Errorf("--timestamp names %s, whose values cannot be read as times: give their pattern or unit with --timestamp-format", c.Name)
		}
	}
	d.chooseEventTime(times)

	// The event time has first claim on the format.
	if i := slices.IndexFunc(times, func(t timeColumn) bool { return t.column == d.eventTime }); i > 0 {
		times[0], times[i] = times[i], times[0]
	}
	d.timeFormat = d.TimestampFormat
	for i, t := range times {
		harmless := !slices.ContainsFunc(times[:i], func(earlier timeColumn) bool { return !d.survives(ctx, earlier, t.format) })
		if d.timeFormat == "" && harmless {
			d.timeFormat = t.format
		}
	}
	for _, t := range times {
		d.declareTime(ctx, t)
	}
	return nil
}

func (d *drafter) declareTime(ctx context.Context, t timeColumn) {
	if !d.survives(ctx, t, d.timeFormat) {
		d.doubt("The field %q holds times, but stays %s: a stream has one TIMESTAMP_FORMAT, and this field needs another.", t.Name, t.Type)
		if t.column == d.eventTime {
			d.eventTime = nil
		}
		return
	}
	t.Type = data.Type{Kind: data.Timestamp}
	if t.mayBe != "" {
		d.mayBe = t.mayBe
		d.doubt("The sample cannot tell whether .21 in the field %q means 210 ms, as is usual, or 21 ms, as Java's pattern letter S "+
			"writes it (in Kafka Connect's TimestampConverter, say). This file takes 210 ms. If the producer's pattern ends in .S, "+
			"set TIMESTAMP_FORMAT = %s, or about one time in ten will be wrong. A larger sample may tell.", t.Name, literal(t.mayBe))
	}
}

var (
	timeName      = regexp.MustCompile(`(?i)time|date|epoch|created|updated|(^|_)(ts|at)(_|$)`)
	eventTimeName = regexp.MustCompile(`(?i)^(event_?)?(timestamp|time|ts)$`)
	dateOnly      = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
)

// chooseEventTime picks a column that is never null, if it is the only one or is named for the job.
func (d *drafter) chooseEventTime(times []timeColumn) {
	for _, t := range times {
		if d.eventTime == nil && len(t.values) == d.rows && (len(times) == 1 || eventTimeName.MatchString(t.Name)) {
			d.eventTime = t.column
		}
	}
}

// asTime reports whether a column holds times. It makes a column of dates a DATE.
func (d *drafter) asTime(ctx context.Context, c *column) (timeColumn, bool) {
	t := timeColumn{column: c}
	reads := func(format string) bool { return mostly(len(readTimes(ctx, c, format, true)), len(c.values)) }
	isNumber, named := isNumeric(c.Type.Kind), c == d.eventTime || timeName.MatchString(c.Name)
	// Any number can be read in a stated unit, so that alone proves nothing.
	isUnit := strings.HasPrefix(strings.ToLower(d.TimestampFormat), "epoch")
	stated := d.TimestampFormat != "" && (!isUnit || c == d.eventTime || named && strings.EqualFold(epochUnit(c), d.TimestampFormat))
	switch {
	case c.Type.Kind == data.Timestamp, c.Type.Kind == data.Date && c == d.eventTime:
		return t, true
	case !isNumber && c.Type.Kind != data.Varchar:
		return t, false
	case stated && reads(d.TimestampFormat):
		t.format = d.TimestampFormat
		return t, true
	case isNumber:
		t.format = epochUnit(c)
		ok := named && t.format != ""
		if t.format == "epoch_millis" {
			t.format = "" // the default
		}
		return t, ok
	case c != d.eventTime && all(c, dateOnly) && reads(""):
		c.Type.Kind = data.Date
		return t, false
	case reads("") && (named || !wholeNumber.MatchString(c.values[0].Text)):
		t.format, t.mayBe = fractionFormat(c)
		return t, true
	}
	var fitting []string
	for _, date := range []string{"d/M/yyyy", "M/d/yyyy", "d-M-yyyy", "M-d-yyyy", "d.M.yyyy", "d MMM yyyy", "d-MMM-yyyy", "MMM d, yyyy"} {
		// One value such as 13/04 settles the order, so here every value must fit.
		if format := date + "[ H:mm[:ss]]"; len(readTimes(ctx, c, format, true)) == len(c.values) {
			fitting = append(fitting, format)
		}
	}
	if len(fitting) > 1 {
		d.doubt("The sample cannot tell whether the day or the month comes first in the field %q, such as %q, so it stays VARCHAR. "+
			"Declare it TIMESTAMP, with TIMESTAMP_FORMAT = %s or %s.", c.Name, c.values[0].Text, literal(fitting[0]), literal(fitting[1]))
	}
	if len(fitting) == 1 {
		t.format = fitting[0]
	}
	return t, len(fitting) == 1
}

func all(c *column, pattern *regexp.Regexp) bool {
	return !slices.ContainsFunc(c.values, func(v decode.Value) bool { return !pattern.MatchString(v.Text) })
}

// epochUnit returns the unit in which nearly all of a column's numbers fall within the years 2001 to 2096.
func epochUnit(c *column) string {
	perSecond := 1.0
	for _, unit := range []string{"epoch_seconds", "epoch_millis", "epoch_micros", "epoch_nanos"} {
		within := 0
		for _, v := range c.values {
			if n, err := strconv.ParseFloat(v.Text, 64); err == nil && n/perSecond >= 1e9 && n/perSecond < 4e9 {
				within++
			}
		}
		if mostly(within, len(c.values)) {
			return unit
		}
		perSecond *= 1000
	}
	return ""
}

var isoTime = regexp.MustCompile(`^\d{4}([-/])\d\d[-/]\d\d([T ])\d\d:\d\d:\d\d(?:\.(\d+))?( ?)(.*)$`)

// fractionFormat tells a decimal fraction from Java's S, the unpadded count of
// milliseconds. It returns the pattern with S as format if the sample proves it,
// and as mayBe if the sample fits both.
func fractionFormat(c *column) (format, mayBe string) {
	lengths := map[int]bool{}
	trailingZero := false
	for _, v := range c.values {
		parts := isoTime.FindStringSubmatch(v.Text)
		if parts == nil {
			continue
		}
		digits := parts[3]
		if digits == "" || len(digits) > 3 || digits[0] == '0' && digits != "0" {
			return "", "" // no count is written so
		}
		lengths[len(digits)] = true
		trailingZero = trailingZero || len(digits) > 1 && strings.HasSuffix(digits, "0")

		format = fmt.Sprintf("yyyy%[1]sMM%[1]sdd%sHH:mm:ss.S", parts[1], strings.ReplaceAll(parts[2], "T", "'T'"))
		if parts[5] != "" {
			format += parts[4] + "XXX"
		}
	}
	// A writer of decimals either pads them all to one length, or trims their zeros.
	if len(lengths) > 1 && trailingZero {
		return format, ""
	}
	return "", format
}

// survives reports whether a format reads a column's times as its own format does.
func (d *drafter) survives(ctx context.Context, t timeColumn, format string) bool {
	if t.values[0].Kind == data.Timestamp || t.values[0].Kind == data.Date { // its schema decides
		return true
	}
	return format == t.format || maps.Equal(readTimes(ctx, t.column, t.format, true), readTimes(ctx, t.column, format, t.column == d.eventTime))
}

func timeSource(format string) *pipeline.Source {
	return &pipeline.Source{
		Pos: pipeline.Position{File: "--timestamp-format", Line: 1, Column: 1}, Topics: []string{"sample"}, Format: pipeline.JSON,
		Columns: []data.Field{{Name: "v", Type: data.Type{Kind: data.Timestamp}}}, TimestampFormat: format,
	}
}

// readTimes has the decoder read a column, and returns the times of those values that it takes.
func readTimes(ctx context.Context, c *column, format string, asEventTime bool) map[int]int64 {
	records := make([]data.Record, len(c.values))
	for i, v := range c.values {
		var value any = v.Text
		if isNumber(v) {
			value = json.Number(v.Text)
		}
		records[i].Value, _ = json.Marshal(map[string]any{"v": value}) // a NaN becomes a tombstone, which has no row
	}
	source := timeSource(format)
	if asEventTime {
		source.Timestamp = "v"
	}
	times := map[int]int64{}
	if frame, _, err := decodeAll(ctx, source, nil, records); err == nil {
		for row, record := range frame.Origin {
			times[record] = frame.Columns[0].Ints[row]
		}
	}
	return times
}
