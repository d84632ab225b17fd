package decode_test

import (
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
)

func withFormat(t *testing.T, format string) subject {
	t.Helper()
	return stream(t, "v TIMESTAMP", "TIMESTAMP = 'v'", "TIMESTAMP_FORMAT = '"+strings.ReplaceAll(format, "'", "''")+"'")
}

func TestTimestampsWithoutAFormat(t *testing.T) {
	const at = `"2024-03-01T11:00:00"`
	stream(t, "v TIMESTAMP").expectValues(
		`"2024-03-01 11:00:00"`, at, `"2024-03-01T11:00Z"`, at, `"2024-03-01 20:00:00+09"`, at, `"2024-03-01 07:30:00 -0330"`, at,
		`"2024/03/01 11:00:00 UTC"`, at, `"2024-03-01"`, `"2024-03-01T00:00:00"`, `"2024-02-29 9:05"`, `"2024-02-29T09:05:00"`,
		`"2024-03-01 11:00:00.21"`, `"2024-03-01T11:00:00.21"`, `"2024-03-01T11:00:00,123456789Z"`, `"2024-03-01T11:00:00.123456"`,
		`1709290800000`, at, `"1709290800000"`, at, `1.7092908E12`, at, `0`, `"1970-01-01T00:00:00"`, `-1000000000000`, `"1938-04-24T22:13:20"`,
		`1709290800.5`, dead+"'epoch_seconds'", `1709290800000000`, dead+"'epoch_micros'", `1709290800000000000`, dead+"'epoch_nanos'",
		`"202403011100"`, dead+"TIMESTAMP_FORMAT", `"2023-02-29"`, dead+"not a real date", `"2024-13-01"`, dead+"not a real date",
		`"2024-03-01 24:00"`, dead+"not a real date", `"2024-03-01 11:00 CST"`, dead+"not a real date", `"0000-01-01"`, dead+"not a real date",
		`"2024-03-01 11:00+09:"`, dead+"not a real date", `"infinity"`, dead+"stands for infinity", `true`, dead+"not a TIMESTAMP",
	)
}

func TestEpochUnits(t *testing.T) {
	withFormat(t, "epoch_seconds").expectValues(
		`1709290800.123456`, `"2024-03-01T11:00:00.123456"`, `"86400"`, `"1970-01-02T00:00:00"`,
		`1709290800123`, dead+"outside the years", `"2024-03-01"`, `"2024-03-01T00:00:00"`,
	)
	withFormat(t, "EPOCH_MILLIS").expectValues(`1000`, `"1970-01-01T00:00:01"`)
	withFormat(t, "epoch_micros").expectValues(`1709290800123456`, `"2024-03-01T11:00:00.123456"`, `9223372036825200000`, dead+"infinity")
	withFormat(t, "epoch_nanos").expectValues(
		`1709290800123456789`, `"2024-03-01T11:00:00.123456"`, `-1`, `"1969-12-31T23:59:59.999999"`, `9223372036854775807`, dead+"infinity",
	)
}

func TestJavaPatterns(t *testing.T) {
	const misfit = dead + "not a real time in TIMESTAMP_FORMAT"
	withFormat(t, "yyyy-MM-dd HH:mm:ss.S").expectValues(
		`"2022-12-15 04:49:41.5"`, `"2022-12-15T04:49:41.005"`, `"2022-12-15 04:49:41.21"`, `"2022-12-15T04:49:41.021"`,
		`"2022-12-15 04:49:41.210"`, `"2022-12-15T04:49:41.21"`, `"2022-12-15 04:49:41.0"`, `"2022-12-15T04:49:41"`,
		`"2022-12-15 04:49:41.05"`, misfit, `"2022-12-15 04:49:41.1234"`, misfit, `"2022-12-15T04:49:41.21"`, misfit,
	)
	withFormat(t, "yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX").expectValues(
		`"2024-03-01T20:00:00.021+09:00"`, `"2024-03-01T11:00:00.021"`, `"2024-03-01T11:00:00Z"`, `"2024-03-01T11:00:00"`,
		`"2024-03-01T11:00:00.21Z"`, misfit,
	)
	withFormat(t, "dd/MM/yyyy HH:mm").expectValues(`"03/04/2024 11:00"`, `"2024-04-03T11:00:00"`, `"31/04/2024 11:00"`, misfit)
	withFormat(t, "M/d/yy h:mm a").expectValues(
		`"3/4/24 12:05 AM"`, `"2024-03-04T00:05:00"`, `"12/14/24 1:05 pm"`, `"2024-12-14T13:05:00"`, `"3/4/24 13:05 PM"`, misfit,
	)
	withFormat(t, "EEE, d MMM yyyy HH:mm:ss z").expectValues(`"Fri, 1 Mar 2024 11:00:00 GMT"`, `"2024-03-01T11:00:00"`)
	withFormat(t, "yyyyMMddHHmmss").expectValues(`20240301110000`, `"2024-03-01T11:00:00"`, `"20240301110000"`, `"2024-03-01T11:00:00"`)
	withFormat(t, "yyyy'년' M'월' d'일'").expectValues(`"2024년 3월 1일"`, `"2024-03-01T00:00:00"`)
}

func TestOtherColumnsMayAlsoBeISO(t *testing.T) {
	stream(t, "a TIMESTAMP, b TIMESTAMP, c TIMESTAMP", "TIMESTAMP = 'a'", "TIMESTAMP_FORMAT = 'dd/MM/yyyy'").expect(
		`{"a":"03/04/2024","b":"2024-03-04","c":"03/04/2024"}`, `{"a":"2024-04-03T00:00:00","b":"2024-03-04T00:00:00","c":"2024-04-03T00:00:00"}`,
	)
}

func TestAMistakenFormatIsRefusedAtStartUp(t *testing.T) {
	for format, remedy := range map[string]string{
		"%Y-%m-%d": "strftime", "YYYY-MM-dd": "write yyyy", "yyyy-mm-dd": "mm is the minute", "yyyy-MM-dd hh:mm": "write HH",
		"yyyy-MM-dd HH:MM:ss": "twice", "yyyy-MM-ddTHH:mm": "single quotes", "yyyy-MM-dd'T": "not closed", "yyyy-MM-dd[": "not closed",
		"yyyy-MM-dd]": "has no [", "yyyy-MM-dd HH:mm:ss.SS": "disagree", "epoch": "'epoch_seconds'", "2006-01-02": "needs a year",
	} {
		source := declare(t, "v TIMESTAMP")
		source.TimestampFormat = format
		if _, err := decode.New(source, nil); !data.IsPermanent(err) || !strings.Contains(err.Error(), remedy) ||
			!strings.HasPrefix(err.Error(), "test.sql:1:") {
			t.Errorf("%s: got %v, want the place and %q", format, err, remedy)
		}
	}
}

func TestDates(t *testing.T) {
	stream(t, "v DATE").expectValues(
		`"2024-03-01"`, `"2024-03-01"`, `19783`, `"2024-03-01"`, `-1`, `"1969-12-31"`, `"1969-12-31 00:00:00"`, `"1969-12-31"`,
		`"2024-03-01 11:00"`, dead+"declare the column TIMESTAMP", `20240301`, dead+"count of days", `2147483647`, dead+"infinity",
	)
}
