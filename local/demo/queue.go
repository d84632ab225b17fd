package demo

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice-ml/sluice/local/stack/broker"
	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// queue is an embedded Kafka broker or Pub/Sub server that holds the tutorial's topic.
type queue interface {
	String() string
	setting() string              // NAME=VALUE, by which sluice finds it
	adapt(pipeline string) string // makes an example read from it

	// backlog and feed return once they have sent their records, or ctx ends.
	backlog(ctx context.Context, records int) error
	feed(ctx context.Context, feed Feed) error

	close()
}

type kafkaQueue struct{ broker *broker.Broker }

func startKafka() (queue, error) {
	b, err := broker.Start(kfake.SeedTopics(1, tutorial.Topic))
	return kafkaQueue{b}, err
}

func (q kafkaQueue) String() string             { return "an embedded Kafka broker at " + q.broker.Addr() }
func (q kafkaQueue) setting() string            { return "SLUICE_BROKERS=" + q.broker.Addr() }
func (kafkaQueue) adapt(pipeline string) string { return pipeline }
func (q kafkaQueue) close()                     { q.broker.Close() }

func (q kafkaQueue) backlog(ctx context.Context, records int) error {
	return tutorial.Produce(ctx, q.broker.Addr(), tutorial.Topic, 0, records)
}

func (q kafkaQueue) feed(ctx context.Context, feed Feed) error {
	return feed.ToKafka(ctx, q.broker.Addr())
}

// pubSubQueue's topic and subscription both have the Kafka topic's name.
type pubSubQueue struct{ server *pubsubfake.Server }

func startPubSub() (queue, error) {
	server, err := pubsubfake.Start("")
	if err != nil {
		return nil, err
	}
	if err := server.Create(tutorial.Topic, tutorial.Topic); err != nil {
		server.Close()
		return nil, err
	}
	return pubSubQueue{server}, nil
}

func (q pubSubQueue) String() string  { return "an embedded Pub/Sub server at " + q.server.Addr() }
func (q pubSubQueue) setting() string { return "PUBSUB_EMULATOR_HOST=" + q.server.Addr() }
func (q pubSubQueue) close()          { q.server.Close() }

func (pubSubQueue) adapt(pipeline string) string {
	return strings.ReplaceAll(pipeline, "KAFKA_TOPIC", "PUBSUB_SUBSCRIPTION")
}

func (q pubSubQueue) backlog(ctx context.Context, records int) error {
	return q.server.Feed(ctx, pubsubfake.Feed{
		Topic: tutorial.Topic, Count: records, Backlog: 10_000,
		Message: func(i int) pubsubfake.Message { return pubsubfake.Message{Data: tutorial.Record(i)} },
	})
}

func (q pubSubQueue) feed(ctx context.Context, feed Feed) error {
	feed.History = 0 // Pub/Sub would shuffle a burst of minutes, and most of it would come late
	return feed.run(ctx, func(value []byte) error {
		_, err := q.server.Publish(tutorial.Topic, pubsubfake.Message{Data: value})
		return err
	})
}
