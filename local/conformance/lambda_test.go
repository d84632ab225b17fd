package conformance

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

func TestLambdaDeliveries(t *testing.T) { testDeliveries(t, inProcess) }

// testDeliveries has Lambda deliver in every way that it may, or that AWS does not rule out.
func testDeliveries(t *testing.T, start func(*site) invoker) {
	cases := map[string]func(*testing.T, *site, func(*site) invoker){
		"twice, in halves and out of order":    testRepeatsAndDisorder,
		"at random, to several environments":   testRandomDeliveries,
		"after the topic was made again":       testTopicMadeAgain,
		"from the loop to Lambda and back":     testHandover,
		"while the table is missing":           testMissingTable,
		"from a topic that the pipeline lacks": testStrayTopic,
		"ticks on a quiet stream":              testTicks,
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, irisPipeline(t)), start)
		})
	}
}

func testRepeatsAndDisorder(t *testing.T, s *site, start func(*site) invoker) {
	invoke := start(s)
	backwards := irisRecords(150, 200, 2)
	slices.Reverse(backwards)
	for _, step := range []struct {
		what    string
		records []data.Record
		want    lambda.Response
	}{
		{"a second half first", irisRecords(50, 100, 2), lambda.Response{Stored: 50}},
		{"its first half", irisRecords(0, 50, 2), lambda.Response{Stored: 50}},
		{"the whole again", irisRecords(0, 100, 2), lambda.Response{Duplicates: 100}},
		{"unsorted, past a gap", backwards, lambda.Response{Stored: 50}},
		{"over the gap and both its edges", irisRecords(90, 160, 2), lambda.Response{Stored: 50, Duplicates: 20}},
		{"a record twice in one event", slices.Repeat(irisRecords(200, 201, 2), 2), lambda.Response{Stored: 1, Duplicates: 1}},
	} {
		equal(t, step.what, step.want, invoke.must(t, step.records))
	}
	s.verify(201)
}

func testRandomDeliveries(t *testing.T, s *site, start func(*site) invoker) {
	const total = 1200
	random := rand.New(rand.NewPCG(3, 4))
	var events [][]data.Record
	for from := 0; from < total; from += 40 {
		events = append(events, irisRecords(from, from+40, 4), irisRecords(random.IntN(from+1), from+1+random.IntN(40), 4))
	}
	random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	var environments errgroup.Group
	for share := range slices.Chunk(events, len(events)/3) {
		invoke := start(s)
		environments.Go(func() (err error) {
			for i := 0; i < len(share) && err == nil; i++ {
				_, err = invoke(share[i])
			}
			return err
		})
	}
	testkit.Must(t, environments.Wait())
	s.verify(total)
}

// An event has no topic id, so only the records' times show that offsets began again.
func testTopicMadeAgain(t *testing.T, s *site, start func(*site) invoker) {
	invoke := start(s)
	invoke.must(t, irisRecords(0, 100, 1))
	again := irisRecords(100, 250, 1)
	for i := range again {
		again[i].Offset = int64(i)
	}
	for batch := range slices.Chunk(again, 30) {
		equal(t, "new records at old offsets", lambda.Response{Stored: 30}, invoke.must(t, batch))
		equal(t, "their repeat", lambda.Response{Duplicates: 30}, invoke.must(t, batch))
	}
	s.verify(250)
}

func testHandover(t *testing.T, s *site, start func(*site) invoker) {
	const partitions = 3
	topic := newTopic(t, tutorial.Topic, partitions)
	topic.produce(irisRecords(0, 100, partitions))
	s.run("run", "--drain", "--brokers", topic.broker)
	s.verify(100)

	// The trigger's group starts where the loop stopped, and Lambda is turned off before the end.
	topic.produce(irisRecords(100, 300, partitions))
	s.run("offsets", "--lambda", "--brokers", topic.broker)
	offsets := topic.committed("sluice-iris_prediction-" + tutorial.Topic)
	unread := slices.DeleteFunc(irisRecords(0, 200, partitions), func(r data.Record) bool { return r.Offset < offsets[r.Partition] })
	equal(t, "Lambda's first event", lambda.Response{Stored: 100}, start(s).must(t, unread))
	s.verify(200)

	s.run("run", "--drain", "--brokers", topic.broker)
	s.verify(300)
	equal(t, "a trigger that starts over", lambda.Response{Duplicates: 300}, start(s).must(t, irisRecords(0, 300, partitions)))
}

func testMissingTable(t *testing.T, s *site, start func(*site) invoker) {
	invoke := start(s)
	invoke.must(t, irisRecords(0, 10, 1))
	s.column("ALTER TABLE iris_prediction RENAME TO elsewhere")
	if _, err := invoke(irisRecords(10, 20, 1)); err == nil || !strings.Contains(err.Error(), "iris_prediction") {
		t.Errorf("the event must fail and name the table, but got %v", err)
	}
	s.column("ALTER TABLE elsewhere RENAME TO iris_prediction")
	equal(t, "the retry", lambda.Response{Stored: 10}, invoke.must(t, irisRecords(10, 20, 1)))
	s.verify(20)
}

func testStrayTopic(t *testing.T, s *site, start func(*site) invoker) {
	if _, err := start(s)(recordsOf("stray", tutorial.Record(0))); err == nil || !strings.Contains(err.Error(), "stray") {
		t.Errorf("the event must fail and name the topic, but got %v", err)
	}
}

func testTicks(t *testing.T, _ *site, start func(*site) invoker) {
	s := newSite(t, `
		CREATE STREAM events (ts TIMESTAMP, v INT) WITH (KAFKA_TOPIC = 'events', TIMESTAMP = 'ts', IDLE_TIMEOUT = '1 second');
		CREATE TABLE totals AS SELECT SUM(v) AS total FROM events WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) EMIT FINAL;`)
	invoke := start(s)
	invoke.must(t, recordsOf("events", []byte(`{"ts":"2024-03-01 11:00:00.8","v":8}`), []byte(`{"ts":"2024-03-01 11:00:00.9","v":7}`)))
	equal(t, "totals before any tick", []string{}, s.column("SELECT total::text FROM totals"))
	testkit.Eventually(t, "ticks to close the window", func() bool {
		equal(t, "a tick's answer", lambda.Response{}, invoke.must(t, nil))
		return slices.Equal(s.column("SELECT total::text FROM totals"), []string{"15"})
	})
}
