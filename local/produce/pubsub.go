package produce

import (
	"bytes"
	"context"
	"time"

	google "cloud.google.com/go/pubsub/v2"

	"github.com/sluice-ml/sluice/runtime/pubsub"
)

// PubSubMaxBytes leaves room for attributes in Pub/Sub's 10 MB request.
const PubSubMaxBytes = 9_900_000

// PubSubOptions say where and how to publish.
type PubSubOptions struct {
	Topics  []string
	Timeout time.Duration

	// Create makes the topics, and Subscriptions to the one topic.
	Create        bool
	Subscriptions []string
}

type pubsubSink struct {
	client     *google.Client
	publishers []*google.Publisher
	results    chan published
	tally      *Tally
}

type published struct {
	topic  string
	result *google.PublishResult
}

// NewPubSub returns a sink for Pub/Sub topics, which exist by then.
func NewPubSub(ctx context.Context, connection pubsub.Connection, options PubSubOptions, tally *Tally) (Sink, error) {
	topics, err := fullNames(options.Topics, connection.TopicName)
	if err != nil {
		return nil, err
	}
	subscriptions, err := fullNames(options.Subscriptions, connection.SubscriptionName)
	if err != nil {
		return nil, err
	}
	client, err := connection.Connect(ctx)
	if err != nil {
		return nil, err
	}
	const outstanding = 20_000
	s := &pubsubSink{client: client, tally: tally, results: make(chan published, outstanding)}
	go s.count()
	for _, topic := range topics {
		if options.Create {
			err = pubsub.Create(ctx, client, topic, subscriptions...)
		} else {
			err = pubsub.CheckTopic(ctx, client, topic)
		}
		if err != nil {
			s.Close()
			return nil, err
		}
		publisher := client.Publisher(topic)
		publisher.EnableMessageOrdering = true // concerns only messages with a key
		publisher.PublishSettings.CountThreshold = google.MaxPublishRequestCount
		publisher.PublishSettings.Timeout = options.Timeout
		publisher.PublishSettings.FlowControlSettings = google.FlowControlSettings{
			MaxOutstandingMessages: outstanding, MaxOutstandingBytes: 64 << 20, LimitExceededBehavior: google.FlowControlBlock,
		}
		s.publishers = append(s.publishers, publisher)
	}
	return s, nil
}

func fullNames(names []string, fullName func(string) (string, error)) (full []string, err error) {
	full = make([]string, len(names))
	for i, name := range names {
		if full[i], err = fullName(name); err != nil {
			return nil, err
		}
	}
	return full, nil
}

func (s *pubsubSink) Send(ctx context.Context, m *Message) error {
	var attributes map[string]string
	if len(m.Headers) > 0 {
		attributes = make(map[string]string, len(m.Headers))
		for _, header := range m.Headers {
			attributes[header.Key] = string(header.Value)
		}
	}
	value := bytes.Clone(m.Value)
	ctx = context.WithoutCancel(ctx) // an interrupt lets what is under way arrive
	for _, publisher := range s.publishers {
		s.tally.send()
		s.results <- published{publisher.String(), publisher.Publish(ctx, &google.Message{Data: value, Attributes: attributes, OrderingKey: string(m.Key)})}
	}
	return nil
}

func (s *pubsubSink) count() {
	for p := range s.results {
		_, err := p.result.Get(context.Background())
		if err != nil {
			err = pubsub.Explain(p.topic, err)
		}
		s.tally.answer(err)
	}
}

func (s *pubsubSink) Flush() {
	for _, publisher := range s.publishers {
		publisher.Flush()
	}
	s.tally.pending.Wait()
}

func (s *pubsubSink) Close() {
	for _, publisher := range s.publishers {
		publisher.Stop()
	}
	close(s.results)
	_ = s.client.Close() // everything is answered by now
}
