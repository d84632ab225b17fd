package function_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
)

func (w *worker) wantPosition(topicID string, want int64) {
	w.Helper()
	position, found, err := w.store.Position(w.Context(), partitionA, topicID)
	if err != nil || !found || position.Offset != want {
		w.Errorf("position in log %q = %+v, %v, %v; want offset %d", topicID, position, found, err, want)
	}
}

func TestRowsGoInInOffsetOrder(t *testing.T) {
	w := newDatabase(t).start(plain)
	event := numbered(0, 4)
	slices.Reverse(event.Records)
	w.handle(event)
	w.want("SELECT n FROM t ORDER BY id", "(0) (1) (2) (3)")
}

func TestResumesAtTheFirstGap(t *testing.T) {
	w := newDatabase(t).start(plain)
	testkit.Must(t, w.store.Start(t.Context(), partitionA, "x", 10))
	testkit.Must(t, w.store.Start(t.Context(), partitionA, "x", 99))
	w.handle(spanned(numbered(12, 15), "x", 10, 15))
	result := w.handle(spanned(numbered(20, 25), "x", 20, 25))
	if want := (data.Span{Partition: partitionA, From: 15, To: 20}); !slices.Equal(result.Gaps, []data.Span{want}) {
		t.Errorf("gaps = %v, want %v", result.Gaps, want)
	}
	position, _, err := w.store.Position(t.Context(), partitionA, "x")
	if testkit.Must(t, err); position.Offset != 15 || position.Settled != 25 || position.WidestGap != 5 || !position.Witnessed {
		t.Errorf("position = %+v, want 15 with a gap of 5 before 25", position)
	}
	inOrder := spanned(numbered(25, 26), "x", 25, 26)
	inOrder.InOrder = true
	if _, err := w.Handle(t.Context(), inOrder); err == nil || data.IsPermanent(err) {
		t.Errorf("an event in order past a gap gave %v, want an error that is retried", err)
	}
	w.handle(spanned(function.Event{}, "x", 15, 20))
	w.wantRanges("(0,25)")
	if result := w.handle(numbered(5, 10)); result.Duplicates != 5 {
		t.Errorf("records before the first position gave %+v, want 5 duplicates", result)
	}
}

func TestRestartedOffsetsAreNotDuplicates(t *testing.T) {
	for name, again := range map[string]function.Event{
		"another topic id": spanned(numbered(0, 3), "y", 0, 3),
		"newer records":    later(numbered(0, 3), 60_000),
		"older records":    later(numbered(0, 3), -60_000),
	} {
		t.Run(name, func(t *testing.T) {
			w := newDatabase(t).start(plain)
			w.handle(spanned(numbered(0, 10), "x", 0, 10))
			if result := w.handle(again); result.Stored != 3 || len(result.Restarted) != 1 {
				t.Errorf("got %+v, want 3 stored and a restart", result)
			}
			if result := w.handle(again); result.Duplicates != 3 || len(result.Restarted) != 0 {
				t.Errorf("a redelivery gave %+v, want 3 duplicates", result)
			}
			w.wantPosition("y", 3)
		})
	}
}

func TestWorkerOnTheOldTopicLeavesTheNewProgress(t *testing.T) {
	w := newDatabase(t).start(plain)
	old := spanned(numbered(0, 10), "x", 0, 10)
	w.handle(old)
	w.wantPosition("y", 0)
	w.handle(spanned(later(numbered(0, 3), 60_000), "y", 0, 3))
	if result := w.handle(old); result.Duplicates != 10 {
		t.Errorf("got %+v, want 10 duplicates", result)
	}
	w.wantPosition("y", 3)
}

func TestOldGapsClose(t *testing.T) {
	w := newDatabase(t).start(plain)
	for from := int64(0); from < 50; from += 10 {
		w.handle(numbered(from, from+9))
	}
	w.exec("UPDATE sluice.progress SET opened_ms = opened_ms - 8 * 86400000::bigint WHERE start_offset < 40")
	w.handle(spanned(numbered(50, 51), "", 49, 51))
	w.wantRanges("(0,9) (10,19) (20,29) (30,39) (40,51)")
	w.handle(numbered(52, 53))
	w.handle(numbered(54, 55))
	w.wantRanges("(0,39) (40,51) (52,53) (54,55)")
}

func TestFixturesKeepTheirOwnProgress(t *testing.T) {
	w := newDatabase(t).start(plain)
	for range 2 {
		for _, file := range []string{"", "one", "two"} {
			event := spanned(numbered(0, 2), file, 0, 2)
			event.Fixture = true
			w.handle(event)
		}
	}
	w.want("SELECT count(*) FROM t", "(6)")
	if result := w.handle(numbered(0, 2)); result.Stored != 2 {
		t.Errorf("the live pipeline got %+v, want 2 stored", result)
	}
}

func TestRehearsalLeavesNothing(t *testing.T) {
	w := newDatabase(t).start(plain)
	testkit.Must(t, w.store.Rehearse(t.Context(), func(s *store.Store) error {
		result, err := w.WithStore(s).Handle(t.Context(), values(0, `{"n":1}`, `{"n":9999999999}`))
		if result.Stored != 1 || len(result.DeadLetters) != 1 {
			t.Errorf("got %+v, want a row and a dead letter", result)
		}
		return err
	}))
	w.want("SELECT to_regclass('t'), to_regnamespace('sluice')", "(,)")
}

func TestMessageIDsTellRepeats(t *testing.T) {
	w := newDatabase(t).start("CREATE STREAM s (n BIGINT, note VARCHAR) WITH (PUBSUB_SUBSCRIPTION = 'sub', DEDUP_COLUMN = 'note');" + table + insert)
	message := func(id, value string) data.Record { return data.Record{Topic: "sub", ID: id, Value: []byte(value)} }
	long := strings.Repeat("x", 10_000)
	event := function.Event{Records: []data.Record{
		message("1", `{"n":1}`), message("1", `{"n":1}`), message("\x00", `bad`),
		message("2", `{"n":2,"note":"`+long+`"}`), message("3", `{"n":3,"note":"`+long+`"}`),
	}}
	w.handle(event)
	w.handle(event)
	w.want("SELECT n FROM t ORDER BY id", "(1) (2)")
	w.want("SELECT count(*) FROM sluice.dead_letters", "(1)")

	w.exec("UPDATE sluice.message_ids SET seen_at = now() - CASE id WHEN '1' THEN interval '31 days' ELSE '33 days' END")
	w.handle(function.Event{Records: []data.Record{message("4", `{"n":4}`)}})
	w.want("SELECT encode(id, 'escape') FROM sluice.message_ids ORDER BY 1", "(1) (4)")
}

func TestFrozenWorkerIsEnded(t *testing.T) {
	db := newDatabase(t)
	frozen, thaw, woke := make(chan struct{}), make(chan struct{}), make(chan error)
	calls := 0
	sleeper := db.start(plain, store.Options{Guard: func(context.Context, *store.Tx) error {
		if calls++; calls == 2 { // the first is set-up's; this one holds the partition
			close(frozen)
			<-thaw
		}
		return nil
	}})
	go func() {
		_, err := sleeper.Handle(t.Context(), numbered(0, 5))
		woke <- err
	}()
	<-frozen
	successor := db.start(plain, store.Options{Timeout: 3 * time.Second})
	for try := 0; ; try++ {
		if _, err := successor.Handle(t.Context(), numbered(0, 5)); err == nil {
			break
		} else if try == 10 {
			t.Fatal(err)
		}
	}
	close(thaw)
	if err := <-woke; err == nil {
		t.Error("the frozen worker committed")
	}
	sleeper.handle(numbered(0, 5))
	db.want("SELECT count(*) FROM t", "(5)")
}

func TestResetScoresAgain(t *testing.T) {
	w := newDatabase(t).start(stream + table + "CREATE INDEX by_n ON t (n); CREATE TABLE kept (n int);" + insert)
	w.handle(values(5, `{"n":1}`, `bad`))
	w.handle(numbered(10, 11))
	w.exec("DROP TABLE t")
	w.stops(numbered(11, 12), "does not exist", "sluice reset")
	testkit.Must(t, w.store.Reset(t.Context(), w.Plan().Reset))
	w.wantPosition("", 0)
	w.handle(values(5, `{"n":1}`, `bad`))
	w.want("SELECT n, to_regclass('by_n'), (SELECT count(*) FROM sluice.dead_letters) FROM t", "(1,by_n,1)")
}

func TestStatusCountsAndNoticesFailure(t *testing.T) {
	w := newDatabase(t).start(plain)
	describe := func() string {
		status, err := w.store.Status(t.Context())
		testkit.Must(t, err)
		text := fmt.Sprint(status.DeadLetters)
		for _, p := range status.Partitions {
			text += fmt.Sprint(" ", p.Partition, " ", *p.Position, p.Stored, p.Dead, p.Failing)
		}
		return text
	}
	if got := describe(); got != "0" {
		t.Errorf("before any batch: %s", got)
	}
	w.handle(numbered(0, 5000))
	w.handle(values(5000, "bad"))
	if got, want := describe(), "1 a-0 5001 5000 1 false"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	w.handle(values(5001, slices.Repeat([]string{"bad"}, 1100)...))
	if got, want := describe(), "1101 a-0 6101 5000 1101 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRestartBelowTheFirstRange(t *testing.T) {
	w := newDatabase(t).start(plain)
	w.handle(numbered(50, 90))
	if result := w.handle(numbered(40, 50)); len(result.Restarted) != 0 {
		t.Error("an earlier batch that came late was taken for a restart")
	}
	afterwards := time.Now().Add(time.Hour).UnixMilli() - epochMs
	w.handle(later(numbered(0, 30), afterwards))
	w.handle(later(numbered(30, 60), afterwards))
	w.wantRanges("(0,60)")
	w.want("SELECT count(*) FROM t", "(110)")
}

func TestReplayedMessagesKeepTheirDedupColumn(t *testing.T) {
	const source = "CREATE STREAM s (n %s, note VARCHAR) WITH (PUBSUB_SUBSCRIPTION = 'sub', DEDUP_COLUMN = 'note');" + table + insert
	sent := func(id string) data.Record {
		return data.Record{Topic: "sub", ID: id, Value: []byte(`{"n":1.5,"note":"order 1"}`)}
	}
	db := newDatabase(t)
	db.start(fmt.Sprintf(source, "INT")).handle(function.Event{Records: []data.Record{sent("1"), sent("2")}})
	w := db.start(fmt.Sprintf(source, "DOUBLE"))
	testkit.Must(t, w.store.Reset(t.Context(), w.Plan().Reset)) // which must keep the only copies
	letters, err := w.store.DeadLetters(t.Context(), store.DeadLetterQuery{Limit: 10})
	if testkit.Must(t, err); len(letters) != 2 {
		t.Fatalf("%d dead letters, want 2", len(letters))
	}
	w.handle(function.Event{Records: []data.Record{letters[0].Record, letters[1].Record}})
	w.handle(function.Event{Records: []data.Record{sent("3")}})
	w.want("SELECT count(*), (SELECT count(*) FROM sluice.dead_letters) FROM t", "(1,0)")
}
