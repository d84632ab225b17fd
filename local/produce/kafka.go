package produce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/runtime/kafka"
)

// KafkaOptions say where and how to produce.
type KafkaOptions struct {
	Topics  []string
	Acks    string // 0, 1 or all
	Timeout time.Duration
	Log     *slog.Logger

	// Create makes missing topics. Zero partitions or replicas are the brokers' default.
	Create               bool
	Partitions, Replicas int
}

const (
	defaultKafkaMaxBytes = 1_000_000
	recordOverhead       = 36 // the most that a record's framing takes
)

// KafkaMaxBytes is the size of the largest key and value that the client takes.
func KafkaMaxBytes(settings kafka.Settings) int {
	config, _ := settings.ClientConfig() // NewKafka reports its error
	if limit, err := strconv.Atoi(fmt.Sprint(config["message.max.bytes"])); err == nil {
		return limit - recordOverhead
	}
	return defaultKafkaMaxBytes - recordOverhead
}

type kafkaSink struct {
	settings kafka.Settings
	options  KafkaOptions
	producer *confluent.Producer
	tally    *Tally
	message  confluent.Message

	trouble atomic.Pointer[string] // the connection's latest, to explain a time-out
}

// NewKafka returns a sink for Kafka topics, which exist by then.
func NewKafka(ctx context.Context, settings kafka.Settings, options KafkaOptions, tally *Tally) (Sink, error) {
	shared, err := settings.ClientConfig()
	if err != nil {
		return nil, err
	}
	config := confluent.ConfigMap{
		"acks":                       options.Acks,
		"enable.idempotence":         options.Acks == "all", // a retry then neither repeats nor reorders
		"partitioner":                "murmur2_random",      // a key lands where Java and kafka-python put it
		"allow.auto.create.topics":   false,                 // a typo must not make a topic
		"message.timeout.ms":         int(options.Timeout.Milliseconds()),
		"message.max.bytes":          defaultKafkaMaxBytes,
		"queue.buffering.max.kbytes": 128 << 10,
		"go.delivery.report.fields":  "none",
		"go.events.channel.size":     4096, // the defaults take 16 MB each
		"go.produce.channel.size":    0,
	}
	maps.Copy(config, shared)
	producer, err := confluent.NewProducer(&config)
	if err != nil {
		return nil, fmt.Errorf("the Kafka settings: %s", settings.Redact(err.Error()))
	}
	s := &kafkaSink{settings: settings, options: options, producer: producer, tally: tally}
	go settings.ForwardLogs(options.Log, withoutRoutine(producer.Logs()))
	go s.watch(context.WithoutCancel(ctx))
	if err := s.findTopics(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// withoutRoutine drops the warning that every first producer of a new cluster gets.
func withoutRoutine(events <-chan confluent.LogEvent) <-chan confluent.LogEvent {
	rest := make(chan confluent.LogEvent)
	go func() {
		defer close(rest)
		for event := range events {
			if event.Tag != "GETPID" || !strings.Contains(event.Message, "load in progress") {
				rest <- event
			}
		}
	}()
	return rest
}

func (s *kafkaSink) watch(ctx context.Context) {
	for event := range s.producer.Events() {
		switch event := event.(type) {
		case *confluent.Message:
			s.tally.answer(s.explain(*event.TopicPartition.Topic, event.TopicPartition.Error))
		case confluent.OAuthBearerTokenRefresh:
			if err := s.settings.RefreshToken(ctx, s.producer); err != nil {
				s.note(err)
			}
		case confluent.Error:
			if event.Code() != confluent.ErrAllBrokersDown { // it follows an error that says why
				s.note(event)
			}
		}
	}
}

func (s *kafkaSink) note(err error) {
	text := s.settings.Redact(err.Error())
	s.trouble.Store(&text)
}

func (s *kafkaSink) explain(topic string, err error) error {
	if err == nil {
		return nil
	}
	var failure confluent.Error
	errors.As(err, &failure)
	switch code := failure.Code(); {
	case code == confluent.ErrMsgSizeTooLarge:
		return fmt.Errorf("topic %s: %w: raise the topic's max.message.bytes, and give -X message.max.bytes=N to match", topic, err)
	case code == confluent.ErrTopicAuthorizationFailed, code == confluent.ErrClusterAuthorizationFailed:
		return fmt.Errorf("topic %s: %w: ask for the right to write to it", topic, err)
	case code == confluent.ErrMsgTimedOut, failure.IsTimeout(), errors.Is(err, context.DeadlineExceeded):
		why := ""
		if trouble := s.trouble.Load(); trouble != nil {
			why = " (" + *trouble + ")"
		}
		return fmt.Errorf("no answer from Kafka at %s in time%s: check --brokers and the security settings, or raise --timeout", s.settings.Brokers, why)
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

// findTopics returns once the brokers know every topic.
func (s *kafkaSink) findTopics(ctx context.Context) error {
	admin, err := confluent.NewAdminClientFromProducer(s.producer)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	missing, err := s.missing(ctx, admin)
	if err != nil || len(missing) == 0 {
		return err
	}
	if !s.options.Create {
		return fmt.Errorf("the topic %s does not exist at %s: check the name, or add --create", missing[0], s.settings.Brokers)
	}
	if err := s.create(ctx, admin, missing); err != nil {
		return err
	}
	for { // the news takes a moment to reach every broker
		if missing, err = s.missing(ctx, admin); err != nil || len(missing) == 0 {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *kafkaSink) missing(ctx context.Context, admin *confluent.AdminClient) ([]string, error) {
	found, err := admin.DescribeTopics(ctx, confluent.NewTopicCollectionOfTopicNames(slices.Clone(s.options.Topics)))
	if err != nil {
		return nil, s.explain(s.options.Topics[0], err)
	}
	var missing []string
	for _, topic := range found.TopicDescriptions {
		if code := topic.Error.Code(); code == confluent.ErrUnknownTopicOrPart {
			missing = append(missing, topic.Name)
		} else if code != confluent.ErrNoError {
			return nil, s.explain(topic.Name, topic.Error)
		}
	}
	return missing, nil
}

func (s *kafkaSink) create(ctx context.Context, admin *confluent.AdminClient, topics []string) error {
	orDefault := func(n int) int {
		if n == 0 {
			return -1
		}
		return n
	}
	var wanted []confluent.TopicSpecification
	for _, topic := range topics {
		wanted = append(wanted, confluent.TopicSpecification{Topic: topic, NumPartitions: orDefault(s.options.Partitions), ReplicationFactor: orDefault(s.options.Replicas)})
	}
	results, err := admin.CreateTopics(ctx, wanted)
	if err != nil {
		return s.explain(topics[0], err)
	}
	for _, result := range results {
		if code := result.Error.Code(); code != confluent.ErrNoError && code != confluent.ErrTopicAlreadyExists {
			return fmt.Errorf("create the topic %s: %w", result.Topic, result.Error)
		}
	}
	return nil
}

func (s *kafkaSink) Send(_ context.Context, m *Message) error {
	out := &s.message
	out.Key, out.Value, out.Headers = m.Key, m.Value, out.Headers[:0]
	for _, header := range m.Headers {
		out.Headers = append(out.Headers, confluent.Header(header))
	}
	for i, topic := range s.options.Topics {
		out.TopicPartition = confluent.TopicPartition{Topic: &s.options.Topics[i], Partition: confluent.PartitionAny}
		s.tally.send()
		err := s.producer.Produce(out, nil)
		for isQueueFull(err) && s.tally.Err() == nil { // room comes at the latest with a time-out
			time.Sleep(2 * time.Millisecond)
			err = s.producer.Produce(out, nil)
		}
		if err != nil {
			err = fmt.Errorf("the record on line %d: %w", m.Line, s.explain(topic, err))
			s.tally.answer(err)
			return err
		}
	}
	return nil
}

func isQueueFull(err error) bool {
	if err == nil {
		return false
	}
	var failure confluent.Error
	return errors.As(err, &failure) && failure.Code() == confluent.ErrQueueFull
}

// Flush counts answers, where the client's own would look every 100 ms.
func (s *kafkaSink) Flush() { s.tally.pending.Wait() }

func (s *kafkaSink) Close() { s.producer.Close() }
