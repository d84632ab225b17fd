package pubsub

import (
	"context"
	"errors"
	"time"

	google "cloud.google.com/go/pubsub/v2"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/pubsub/push"
)

// batchesInFlight sizes flow control: one batch being stored, one being
// gathered, and two for the acknowledgements that the client sends every 100 ms.
const batchesInFlight = 4

// slowAnswer is taken for an outage that the client's own retries have hidden.
const slowAnswer = 3 * time.Second

var errStreamEnded = errors.New("the stream ended")

func connect(ctx context.Context, c Connection, subscriptions []*subscription) (*google.Client, error) {
	for _, s := range subscriptions {
		var err error
		if s.fullName, err = c.SubscriptionName(s.name); err != nil {
			return nil, err
		}
	}
	return c.Connect(ctx)
}

func checkAll(ctx context.Context, client *google.Client, subscriptions []*subscription) error {
	for _, s := range subscriptions {
		if err := CheckSubscription(ctx, client, s.fullName); err != nil {
			return err
		}
	}
	return nil
}

// pull stops taking messages when ctx ends, and abandons a transaction when work does.
func (r *runner) pull(ctx, work context.Context) error {
	client, err := connect(work, r.Connection, r.subscriptions)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	r.awaitService = func() (bool, error) {
		asked, tries := time.Now(), 0
		answered, err := r.keepTrying(ctx, "reach Pub/Sub", func() error {
			tries++
			err := checkAll(ctx, client, r.subscriptions)
			r.SetReady(err == nil)
			return err
		})
		return !answered || tries > 1 || time.Since(asked) > slowAnswer, err
	}
	if _, err := r.awaitService(); err != nil || ctx.Err() != nil {
		return err
	}
	for _, s := range r.subscriptions {
		r.Log.Info("pulling", "subscription", s.fullName)
		group.Go(func() error {
			_, err := r.keepTrying(ctx, "pull", func() error { return r.receive(ctx, client, s) })
			return err
		})
	}
	group.Go(func() error {
		defer stop()
		// Through an outage the batch stays with us, and the client renews its
		// leases. Handing it back would spend each message's delivery attempts.
		return r.commitBatches(ctx, func(records []data.Record) (bool, error) {
			return r.keepTrying(ctx, "store a batch", func() error {
				_, err := r.Handle(work, data.Event{Records: records})
				return err
			})
		})
	})
	return group.Wait()
}

// receive returns once ctx has ended and every answer has been sent.
func (r *runner) receive(ctx context.Context, client *google.Client, s *subscription) error {
	subscriber := client.Subscriber(s.fullName)
	subscriber.ReceiveSettings = google.ReceiveSettings{
		MaxOutstandingMessages:     batchesInFlight * r.Batch,
		MaxOutstandingBytes:        batchesInFlight * batchBytes,
		MaxDurationPerAckExtension: lease,
	}
	// The callback does not wait for the commit: the callbacks of an ordering
	// key run one by one, and each would then get a transaction to itself. The
	// queue bounds what is held, and the server counts what is unanswered.
	err := subscriber.Receive(ctx, func(_ context.Context, m *google.Message) {
		message := push.Message{ID: m.ID, Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey, PublishTime: m.PublishTime}
		r.queue.add(delivery{message.Record(s.name, s.dedupAttribute), m})
	})
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		err = errStreamEnded
	}
	return Explain(s.fullName, err)
}
