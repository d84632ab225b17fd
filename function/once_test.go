package function_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
)

// Batches repeat, overlap, come out of order, unsorted and from several workers
// at once, over logs with gaps, bad records and tombstones.
func TestEachRecordIsSettledOnce(t *testing.T) {
	const text = stream + `
		CREATE TABLE t (topic text, part int, pos bigint, n int CHECK (n % 17 <> 0));
		CREATE TABLE u (topic text, part int, pos bigint, n int CHECK (n % 19 <> 0));
		INSERT INTO t SELECT ROWTOPIC, ROWPARTITION, ROWOFFSET, n FROM s;
		INSERT INTO u SELECT ROWTOPIC, ROWPARTITION, ROWOFFSET, n FROM s;`
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			db, random := newDatabase(t), rand.New(rand.NewPCG(seed, 0))
			logs := [][]data.Record{randomLog(random, "a", 0), randomLog(random, "a", 1), randomLog(random, "b", 0)}
			events := deliveries(random, logs)

			var workers errgroup.Group
			settled := make([]int, 3)
			for i := range settled {
				w := db.start(text)
				workers.Go(func() error {
					for j := i; j < len(events); j += len(settled) {
						result, err := w.Handle(t.Context(), events[j])
						if err != nil {
							return err
						}
						settled[i] += result.Stored + result.Skipped + len(result.DeadLetters)
					}
					return nil
				})
			}
			testkit.Must(t, workers.Wait())

			var rows, dead []string
			all := slices.Concat(logs...)
			for _, r := range all {
				switch position := fmt.Sprintf("(%s,%d,%d)", r.Topic, r.Partition, r.Offset); {
				case r.Value == nil:
				case r.Value[0] != '{' || r.Offset%17 == 0 || r.Offset%19 == 0:
					dead = append(dead, position)
				default:
					rows = append(rows, position)
				}
			}
			db.want("SELECT topic, part, n FROM t ORDER BY 1, 2, 3", spaced(rows))
			db.want("SELECT topic, part, pos FROM u ORDER BY 1, 2, 3", spaced(rows))
			db.want(`SELECT topic, partition, "offset" FROM sluice.dead_letters ORDER BY 1, 2, 3`, spaced(dead))
			db.want("SELECT sum(stored + dead_letters + skipped) FROM sluice.partitions", fmt.Sprintf("(%d)", len(all)))
			if got := settled[0] + settled[1] + settled[2]; got != len(all) {
				t.Errorf("the results count %d records, want %d", got, len(all))
			}
		})
	}
}

func spaced(items []string) string {
	text := fmt.Sprint(items)
	return text[1 : len(text)-1]
}

func randomLog(random *rand.Rand, topic string, partition int32) (log []data.Record) {
	for offset := random.Int64N(50); len(log) < 150; offset += 1 + random.Int64N(10)/9*random.Int64N(5) {
		r := data.Record{Topic: topic, Partition: partition, Offset: offset, Millis: epochMs + random.Int64N(1000)}
		switch random.IntN(20) {
		case 0:
			r.Value = []byte("not JSON")
		case 1:
		default:
			r.Value = fmt.Appendf(nil, `{"n":%d}`, offset)
		}
		log = append(log, r)
	}
	return log
}

// deliveries cuts each log up twice over, and shuffles the pieces into events.
func deliveries(random *rand.Rand, logs [][]data.Record) []function.Event {
	events := make([]function.Event, 24)
	for _, log := range logs {
		free := random.Perm(len(events))
		for range 2 {
			for from := 0; from < len(log); free = free[1:] {
				to := min(from+13+random.IntN(30), len(log))
				event, piece := &events[free[0]], log[from:to]
				event.Records = append(append(event.Records, piece...), piece[0])
				if random.IntN(2) == 0 {
					span := data.Span{Partition: data.Partition{Topic: log[0].Topic, Index: log[0].Partition}, To: log[to-1].Offset + 1}
					if from > 0 {
						span.From = log[from-1].Offset + 1
					}
					event.Spans = append(event.Spans, span)
				}
				from = to
			}
		}
	}
	for _, event := range events {
		random.Shuffle(len(event.Records), func(i, j int) { event.Records[i], event.Records[j] = event.Records[j], event.Records[i] })
	}
	return events
}
