package pubsub_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/pubsub"
)

// ledger stands in for the function.
type ledger struct {
	// before, if set, may hold an event up or fail it.
	before func(context.Context, data.Event) error

	mu     sync.Mutex
	events [][]data.Record
}

func (l *ledger) handle(ctx context.Context, event data.Event) (data.Result, error) {
	if l.before != nil {
		if err := l.before(ctx, event); err != nil {
			return data.Result{}, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, slices.Clone(event.Records))
	return data.Result{Stored: len(event.Records)}, nil
}

func (l *ledger) batches() [][]data.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

func (l *ledger) records() []data.Record { return slices.Concat(l.batches()...) }

// gate holds events up until it is opened.
type gate struct {
	reached, open chan struct{}
	once          sync.Once
}

func newGate() *gate { return &gate{reached: make(chan struct{}), open: make(chan struct{})} }

func (g *gate) hold(ctx context.Context, _ data.Event) error {
	g.once.Do(func() { close(g.reached) })
	select {
	case <-g.open:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sources(subscriptions ...string) []*pipeline.Source {
	var all []*pipeline.Source
	for _, name := range subscriptions {
		all = append(all, &pipeline.Source{Name: name, Topics: []string{name}, PubSub: true})
	}
	return all
}

type running struct {
	stop context.CancelFunc
	wait func() error
}

func start(t *testing.T, settings pubsub.Settings, options pubsub.Options) running {
	t.Helper()
	if options.Sources == nil {
		options.Sources = sources("scores")
	}
	ctx, stop := context.WithTimeout(t.Context(), testkit.Patience)
	ended := make(chan error, 1)
	go func() { ended <- pubsub.Run(ctx, settings, options) }()
	r := running{stop, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		stop()
		_ = r.wait()
	})
	return r
}

// serve starts a server with the topic "events" and its subscription "scores".
func serve(t testing.TB) (*pubsubfake.Server, pubsub.Settings) {
	t.Helper()
	server, err := pubsubfake.Start("")
	testkit.Must(t, err)
	t.Cleanup(server.Close)
	testkit.Must(t, server.Create("events", "scores"))
	return server, pubsub.Settings{Connection: pubsub.Connection{Emulator: server.Addr()}}
}

func publishNumbers(t *testing.T, server *pubsubfake.Server, count int) {
	t.Helper()
	testkit.Must(t, server.Feed(t.Context(), pubsubfake.Feed{Topic: "events", Count: count, Message: func(i int) pubsubfake.Message {
		return pubsubfake.Message{Data: []byte(strconv.Itoa(i))}
	}}))
}

func TestPullAcknowledgesAfterTheCommitAndKeepsToItsLimits(t *testing.T) {
	t.Parallel()
	const count, batch = 200, 10
	server, settings := serve(t)
	settings.Batch = batch
	publishNumbers(t, server, count)
	g := newGate()
	l := &ledger{before: g.hold}
	start(t, settings, pubsub.Options{Handle: l.handle})

	<-g.reached
	if held, left := server.Deliveries(), server.Unacknowledged(); held != 4*batch || left != count {
		t.Errorf("before any commit: %d delivered and %d unacknowledged; want %d and %d", held, left, 4*batch, count)
	}
	close(g.open)
	testkit.Eventually(t, "every acknowledgement", func() bool { return server.Unacknowledged() == 0 })
	if got := len(l.records()); got != count {
		t.Errorf("handled %d messages, want %d", got, count)
	}
	largest := 0
	for _, records := range l.batches() {
		largest = max(largest, len(records))
	}
	if largest < 2 || largest > batch {
		t.Errorf("the largest batch had %d messages, want 2 to %d", largest, batch)
	}
}

func TestPullKeepsItsBatchThroughAnOutage(t *testing.T) {
	t.Parallel()
	server, settings := serve(t)
	publishNumbers(t, server, 20)
	var calls atomic.Int32
	l := &ledger{before: func(context.Context, data.Event) error {
		if calls.Add(1) > 2 {
			return nil
		}
		if left := server.Unacknowledged(); left != 20 {
			t.Errorf("%d unacknowledged in the outage", left)
		}
		return errors.New("the database is down")
	}}
	start(t, settings, pubsub.Options{Handle: l.handle})
	testkit.Eventually(t, "every acknowledgement", func() bool { return server.Unacknowledged() == 0 })
	if handled, delivered := len(l.records()), server.Deliveries(); handled != 20 || delivered != 20 {
		t.Errorf("%d handled of %d deliveries; want 20 of 20", handled, delivered)
	}
}

func TestPullStopsAtAPermanentErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	server, settings := serve(t)
	settings.Batch = 5
	publishNumbers(t, server, 50)
	broken := data.Permanentf("no such table")
	l := &ledger{before: func(context.Context, data.Event) error { return broken }}
	if err := start(t, settings, pubsub.Options{Handle: l.handle}).wait(); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	if left := server.Unacknowledged(); left != 50 {
		t.Errorf("%d unacknowledged, want 50", left)
	}
}

func TestStoppingLetsTheBatchInHandCommit(t *testing.T) {
	t.Parallel()
	server, settings := serve(t)
	publishNumbers(t, server, 1)
	g := newGate()
	l := &ledger{before: g.hold}
	run := start(t, settings, pubsub.Options{Handle: l.handle})
	<-g.reached
	run.stop()
	close(g.open)
	testkit.Must(t, run.wait())
	if handled, left := len(l.records()), server.Unacknowledged(); handled != 1 || left != 0 {
		t.Errorf("%d handled and %d unacknowledged", handled, left)
	}
}

func TestRecordsOfSeveralSubscriptions(t *testing.T) {
	t.Parallel()
	server, settings := serve(t)
	testkit.Must(t, server.Create("labels", "truth"))
	ids, err := server.Publish("events", pubsubfake.Message{Data: []byte("a"), OrderingKey: "k", Attributes: map[string]string{"n": "1"}})
	testkit.Must(t, err)
	_, err = server.Publish("labels", pubsubfake.Message{Data: []byte("b"), Attributes: map[string]string{"n": "1"}})
	testkit.Must(t, err)
	both := sources("scores", "projects/local/subscriptions/truth")
	both[1].DedupAttribute = "n"
	l := new(ledger)
	start(t, settings, pubsub.Options{Sources: both, Handle: l.handle})
	testkit.Eventually(t, "both messages", func() bool { return len(l.records()) == 2 })

	var got []string
	for _, r := range l.records() {
		got = append(got, strings.Join([]string{string(r.Value), r.Topic, r.ID, string(r.Key), r.Headers[0].Key}, " "))
		if r.Millis == 0 {
			t.Errorf("%s has no time", r.Value)
		}
	}
	slices.Sort(got)
	if want := []string{"a scores " + ids[0] + " k n", "b projects/local/subscriptions/truth n=1  n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTicksComeOnAQuietSubscription(t *testing.T) {
	t.Parallel()
	_, settings := serve(t)
	l := new(ledger)
	start(t, settings, pubsub.Options{Handle: l.handle, Ticks: true})
	testkit.Eventually(t, "a tick", func() bool { return len(l.batches()) > 0 })
	if records := l.records(); len(records) != 0 {
		t.Errorf("a tick has the records %v", records)
	}
}

type reactor func() error

func (r reactor) React(any) (bool, any, error) { return false, nil, r() }

// servePlain starts pstest as Google ships it, and lets the test answer GetSubscription.
func servePlain(t *testing.T, subscription *pubsubpb.Subscription, react reactor) (*pstest.Server, pubsub.Settings) {
	t.Helper()
	server := pstest.NewServerWithAddress("127.0.0.1:0", pstest.ServerReactorOption{FuncName: "GetSubscription", Reactor: react})
	t.Cleanup(func() { _ = server.Close() })
	subscription.Name, subscription.Topic, subscription.AckDeadlineSeconds = "projects/p/subscriptions/scores", "projects/p/topics/events", 10
	_, err := server.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: subscription.Topic})
	testkit.Must(t, err)
	_, err = server.GServer.CreateSubscription(t.Context(), subscription)
	testkit.Must(t, err)
	return server, pubsub.Settings{Connection: pubsub.Connection{Emulator: server.Addr, Project: "p"}}
}

func TestPullWithOnlyTheSubscribersRoleFromAnOrderedExactlyOnceSubscription(t *testing.T) {
	t.Parallel()
	server, settings := servePlain(t, &pubsubpb.Subscription{EnableMessageOrdering: true, EnableExactlyOnceDelivery: true},
		func() error { return status.Error(codes.PermissionDenied, "no") })
	for _, text := range []string{"a", "b", "c"} {
		server.PublishOrdered("projects/p/topics/events", []byte(text), nil, "key")
	}
	l := new(ledger)
	start(t, settings, pubsub.Options{Handle: l.handle})
	testkit.Eventually(t, "the last acknowledgement", func() bool { return server.Message("m2").Acks == 1 })
	got := ""
	for _, record := range l.records() {
		got += string(record.Value)
	}
	if got != "abc" {
		t.Errorf("got %q", got)
	}
}

func TestDrainDoesNotTakeAnOutageForSilence(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	_, settings := servePlain(t, &pubsubpb.Subscription{}, func() error {
		if calls.Add(1) == 2 { // the first is at the start
			return status.Error(codes.ResourceExhausted, "not now")
		}
		return nil
	})
	settings.Idle = 10 * time.Millisecond
	l := new(ledger)
	testkit.Must(t, start(t, settings, pubsub.Options{Handle: l.handle, Drain: true}).wait())
	if got := calls.Load(); got < 4 || got > 10 || len(l.batches()) != 0 {
		t.Errorf("drained after %d checks and %d events; want the retry, a second silence, and no event", got, len(l.batches()))
	}
}

func TestMistakesStopTheStart(t *testing.T) {
	t.Parallel()
	_, settings := serve(t)
	_, pushed := servePlain(t, &pubsubpb.Subscription{PushConfig: &pubsubpb.PushConfig{PushEndpoint: "http://127.0.0.1/"}}, func() error { return nil })
	twice := sources("scores", "scores")
	twice[1].DedupAttribute = "id"
	for want, c := range map[string]struct {
		settings pubsub.Settings
		sources  []*pipeline.Source
	}{
		"projects/local/subscriptions/typo does not exist": {settings, sources("typo")},
		"projects/PROJECT/subscriptions/NAME":              {settings, sources("projects/p/topics/events")},
		"different DEDUP_ATTRIBUTE":                        {settings, twice},
		"--push":                                           {pushed, sources("scores")},
	} {
		err := pubsub.Run(t.Context(), c.settings, pubsub.Options{Sources: c.sources})
		if !data.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("Run: got %v, want %q", err, want)
		}
		if err := pubsub.Check(t.Context(), c.settings, c.sources); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Check: got %v, want %q", err, want)
		}
	}
	if _, err := new(pubsub.Connection).SubscriptionName("scores"); err == nil || !strings.Contains(err.Error(), "GOOGLE_CLOUD_PROJECT") {
		t.Errorf("a short name with no project: got %v", err)
	}
}

// BenchmarkPull includes the embedded server's work.
func BenchmarkPull(b *testing.B) {
	server, settings := serve(b)
	ctx, stop := context.WithCancel(b.Context())
	message := pubsubfake.Message{Data: make([]byte, 500)}
	go server.Feed(ctx, pubsubfake.Feed{Topic: "events", Count: b.N, Backlog: 25_000, Message: func(int) pubsubfake.Message { return message }}) //nolint:errcheck // the topic exists
	handled, batches := 0, 0
	b.ReportAllocs()
	testkit.Must(b, pubsub.Run(ctx, settings, pubsub.Options{Sources: sources("scores"), Handle: func(_ context.Context, event data.Event) (data.Result, error) {
		batches++
		if handled += len(event.Records); handled >= b.N {
			stop()
		}
		return data.Result{}, nil
	}}))
	b.ReportMetric(float64(handled)/float64(batches), "messages/batch")
}
