package decode_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

type workload struct {
	name   string
	record func(i int) []byte
	subject
}

// irisWorkloads are the tutorial's records in every format.
func irisWorkloads(t testing.TB) []workload {
	t.Helper()
	file, err := iris.Files.ReadFile("pipeline.sql")
	if err != nil {
		t.Fatal(err)
	}
	server := startRegistry(t)
	json := open(t, parse(t, string(file)), nil)
	workloads := []workload{
		{"Connect", tutorial.Record, json},
		{"Connect with 8 schemas", func(i int) []byte {
			return []byte(strings.Replace(string(tutorial.Record(i)), "iris_data", fmt.Sprint("iris_data", i%8), 1))
		}, json},
		{"plain JSON", func(i int) []byte {
			_, payload, _ := strings.Cut(string(tutorial.Record(i)), `"payload":`)
			return []byte(payload[:len(payload)-1])
		}, json},
	}
	for _, format := range server.Iris() {
		workloads = append(workloads, workload{format.Name, format.Record, open(t, parse(t, string(format.Pipeline)), server)})
	}
	return workloads
}

func (w workload) records(n int) []data.Record {
	records := make([]data.Record, n)
	for i := range records {
		records[i].Value = w.record(i)
	}
	return records
}

func TestEveryFormatGivesTheTutorialsRows(t *testing.T) {
	const n = 1500 // every count of milliseconds
	workloads := irisWorkloads(t)
	want := workloads[0].outcomes(workloads[0].records(n)...)
	check(t, "record 21", want[21],
		`{"timestamp":"2022-12-15T04:49:41.021","sepal_length":5.1,"sepal_width":3.7,"petal_length":1.5,"petal_width":0.4}`)
	for _, w := range workloads {
		for i, got := range w.outcomes(w.records(n)...) {
			check(t, w.name, got, want[i])
			if at := tutorial.Time(i).Format(`"` + data.TimestampLayout + `"`); !strings.Contains(got, at) {
				t.Fatalf("%s: row %s lacks the time %s", w.name, got, at)
			}
		}
	}
}

func TestNoFormatAllocatesForEachRecord(t *testing.T) {
	const n = 10_000
	for _, w := range irisWorkloads(t) {
		batch := w.batch(w.records(n)...)
		// The bound leaves room for a reader that the pool has dropped.
		if allocations := testing.AllocsPerRun(3, func() { _, _ = w.Decode(t.Context(), batch) }); allocations > n/10 {
			t.Errorf("%s: %v allocations for %d records", w.name, allocations, n)
		}
	}
}

func wideWorkload(t testing.TB, name, number string, change func(i int, record string) string) workload {
	t.Helper()
	columns := make([]string, 100)
	for i := range columns {
		columns[i] = fmt.Sprintf("feature_%d DOUBLE", i)
	}
	random := rand.New(rand.NewPCG(1, 2))
	return workload{name, func(i int) []byte {
		fields := make([]string, len(columns))
		for j := range fields {
			fields[j] = fmt.Sprintf(`"feature_%d":`+number, j, random.NormFloat64())
		}
		return []byte(change(i, "{"+strings.Join(fields, ",")+"}"))
	}, stream(t, strings.Join(columns, ", "))}
}

func BenchmarkDecode(b *testing.B) {
	const n = 2000
	good := func(_ int, record string) string { return record }
	bad := func(i int, record string) string {
		switch i % 40 {
		case 0:
			return record[:len(record)/2]
		case 20:
			return strings.Replace(record, `"feature_50":`, `"feature_50":"6,1","x":`, 1)
		default:
			return record
		}
	}
	for _, w := range append(irisWorkloads(b),
		wideWorkload(b, "100 short features", "%.4f", good),
		wideWorkload(b, "100 short features, ever new layouts", "%.4f", func(i int, record string) string {
			return fmt.Sprintf(`%s,"extra_%d":1}`, record[:len(record)-1], i)
		}),
		wideWorkload(b, "100 long features", "%v", good),
		wideWorkload(b, "100 short features, 5 in 100 bad", "%.4f", bad),
	) {
		b.Run(w.name, func(b *testing.B) {
			records := w.records(n)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := w.Decode(b.Context(), w.batch(records...)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/record")
		})
	}
}
