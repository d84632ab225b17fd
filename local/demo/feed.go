package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// Feed is an endless stream of the tutorial's records: flowers drawn at
// random, stamped with the present time.
type Feed struct {
	Rate    int           // records a second
	History time.Duration // how far back it begins, so that windows show at once
}

// run sends records as they fall due, until ctx ends, which is no error.
func (f Feed) run(ctx context.Context, send func(value []byte) error) error {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	step := time.Second / time.Duration(f.Rate)
	id, due := 1, time.Now().Add(-f.History)
	for {
		for ; !due.After(time.Now()) && ctx.Err() == nil; id, due = id+1, due.Add(step) {
			if err := send(tutorial.Encode(id, rand.IntN(tutorial.Flowers), due)); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// ToKafka writes to the tutorial's topic until ctx ends. It waits for a broker that is not up.
func (f Feed) ToKafka(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	feeding, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	_ = f.run(feeding, func(value []byte) error {
		client.Produce(feeding, &kgo.Record{Topic: tutorial.Topic, Value: value}, func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
		})
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("feed %s: %w", tutorial.Topic, context.Cause(feeding))
}
