package lambda

import (
	"io"
	"time"

	"github.com/go-faster/jx"

	"github.com/sluice-ml/sluice/function/data"
)

// embeddedMetrics writes log lines that CloudWatch turns into metrics, which
// costs an invocation no request.
type embeddedMetrics struct {
	out                    io.Writer
	functionName, pipeline string
}

type metric struct {
	name, unit string
	value      float64
}

func (m embeddedMetrics) write(now time.Time, records []data.Record, result data.Result) error {
	count := func(name string, n int) metric { return metric{name, "Count", float64(n)} }
	span := func(name string, d time.Duration) metric {
		return metric{name, "Milliseconds", float64(d.Microseconds()) / 1000}
	}
	metrics := []metric{
		count("Stored", result.Stored), count("Duplicates", result.Duplicates), count("Skipped", result.Skipped),
		count("DeadLetters", len(result.DeadLetters)), count("Restarts", len(result.Restarted)),
	}
	if len(records) > 0 { // a tick would only dilute the times
		metrics = append(metrics, span("DecodeTime", result.Decode), span("PredictTime", result.Predict), span("InsertTime", result.Insert))
	}
	if oldest := data.OldestMillis(records); oldest > 0 {
		metrics = append(metrics, metric{"RecordAge", "Milliseconds", float64(max(now.UnixMilli()-oldest, 0))})
	}

	e := jx.GetEncoder()
	defer jx.PutEncoder(e)
	text := func(name, value string) { e.FieldStart(name); e.Str(value) }
	e.Obj(func(e *jx.Encoder) {
		e.FieldStart("_aws")
		e.Obj(func(e *jx.Encoder) {
			e.FieldStart("Timestamp")
			e.Int64(now.UnixMilli())
			e.FieldStart("CloudWatchMetrics")
			e.Arr(func(e *jx.Encoder) { e.Obj(func(e *jx.Encoder) { declare(e, metrics) }) })
		})
		text("FunctionName", m.functionName)
		text("Pipeline", m.pipeline)
		for _, metric := range metrics {
			e.FieldStart(metric.name)
			e.Float64(metric.value)
		}
	})
	_, err := m.out.Write(append(e.Bytes(), '\n'))
	return err
}

// declare names the members of the line that are metrics. The template's alarms
// use this namespace and dimension.
func declare(e *jx.Encoder, metrics []metric) {
	e.FieldStart("Namespace")
	e.Str("sluice")
	e.FieldStart("Dimensions")
	e.RawStr(`[["FunctionName"]]`)
	e.FieldStart("Metrics")
	e.Arr(func(e *jx.Encoder) {
		for _, metric := range metrics {
			e.RawStr(`{"Name":"` + metric.name + `","Unit":"` + metric.unit + `"}`)
		}
	})
}
