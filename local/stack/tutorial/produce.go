package tutorial

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Produce writes records from up to, but not including, to, and waits until
// the broker has them. They go to a topic's partitions in turn.
func Produce(ctx context.Context, addr, topic string, from, to int) error {
	return ProduceValues(ctx, addr, topic, from, to, Record)
}

// ProduceValues is Produce with other values, such as a bad record among good ones.
// The options change the client: by default it does not compress, like the tutorial's.
func ProduceValues(ctx context.Context, addr, topic string, from, to int, value func(i int) []byte, options ...kgo.Opt) error {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(addr),
		kgo.AllowAutoTopicCreation(),
		kgo.UnknownTopicRetries(100),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	produced := kgo.AbortingFirstErrPromise(client)
	for i := from; i < to && ctx.Err() == nil; i++ {
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: value(i)}, produced.Promise())
	}
	if err := errors.Join(client.Flush(ctx), produced.Err(), ctx.Err()); err != nil {
		return fmt.Errorf("produce to %s: %w", topic, err)
	}
	return nil
}
