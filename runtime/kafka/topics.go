package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

const requestTimeout = 10 * time.Second

// ErrNoTopic is wrapped by the error for a topic that does not exist.
var ErrNoTopic = errors.New("does not exist")

// PartitionOffsets says what a partition holds.
type PartitionOffsets struct {
	data.Partition
	TopicID    string // "" on brokers older than 2.8
	First, End int64  // End stops short of an open transaction
}

// Offsets returns the topics' partitions in order.
func Offsets(ctx context.Context, s Settings, topics []string) ([]PartitionOffsets, error) {
	c, err := connect(s, confluent.ConfigMap{"group.id": s.GroupID("reader")}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { go c.close() }()
	return c.offsets(ctx, topics)
}

// topic is a topic's identity and size.
type topic struct {
	id         string
	partitions int
}

// request runs an admin call, and gives up early on refused credentials.
func (c *client) request(ctx context.Context, what string, call func(context.Context, *confluent.AdminClient) error) error {
	admin, err := confluent.NewAdminClientFromConsumer(c.Consumer)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	go func() {
		select {
		case <-c.refused:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err = c.awaitBroker(ctx); err == nil {
		err = call(ctx, admin)
	}
	if err != nil {
		return c.explain(what, err)
	}
	c.reached.Store(true)
	return nil
}

// awaitBroker holds an admin call back during an outage. While one waits,
// librdkafka reconnects with no back-off, thousands of times a second.
func (c *client) awaitBroker(ctx context.Context) error {
	const probeMillis = 1000
	for c.down.Load() && ctx.Err() == nil {
		if _, err := c.GetMetadata(nil, false, probeMillis); codeOf(err) != confluent.ErrTransport {
			c.down.Store(false)
		}
	}
	return ctx.Err()
}

func (c *client) describe(ctx context.Context, names []string) (map[string]topic, error) {
	var result confluent.DescribeTopicsResult
	err := c.request(ctx, "describe topics", func(ctx context.Context, admin *confluent.AdminClient) (err error) {
		unique := slices.Compact(slices.Sorted(slices.Values(names)))
		result, err = admin.DescribeTopics(ctx, confluent.NewTopicCollectionOfTopicNames(unique), confluent.SetAdminRequestTimeout(requestTimeout))
		return err
	})
	if err != nil {
		return nil, err
	}
	topics := map[string]topic{}
	for _, t := range result.TopicDescriptions {
		switch t.Error.Code() {
		case confluent.ErrNoError:
			topics[t.Name] = topic{id: topicID(t.TopicID), partitions: len(t.Partitions)}
		case confluent.ErrUnknownTopicOrPart:
			return nil, fmt.Errorf("topic %q %w at %s", t.Name, ErrNoTopic, c.settings.Brokers)
		case confluent.ErrTopicException:
			return nil, data.Permanentf("%q cannot be a topic's name: use letters, digits, '.', '_' and '-'", t.Name)
		default:
			return nil, fmt.Errorf("describe topic %q: %w", t.Name, t.Error)
		}
	}
	return topics, nil
}

// topicID spells an id as Kafka's own tools do.
func topicID(id confluent.UUID) string {
	if id.GetMostSignificantBits() == 0 && id.GetLeastSignificantBits() == 0 {
		return ""
	}
	return strings.NewReplacer("+", "-", "/", "_").Replace(id.String())
}

func (c *client) offsets(ctx context.Context, names []string) ([]PartitionOffsets, error) {
	topics, err := c.describe(ctx, names)
	if err != nil {
		return nil, err
	}
	var partitions []data.Partition
	for name, t := range topics {
		for i := range int32(t.partitions) {
			partitions = append(partitions, data.Partition{Topic: name, Index: i})
		}
	}
	slices.SortFunc(partitions, comparePartitions)
	first, err := c.list(ctx, partitions, confluent.EarliestOffsetSpec, confluent.IsolationLevelReadUncommitted)
	if err != nil {
		return nil, err
	}
	end, err := c.list(ctx, partitions, confluent.LatestOffsetSpec, confluent.IsolationLevelReadCommitted)
	if err != nil {
		return nil, err
	}
	offsets := make([]PartitionOffsets, len(partitions))
	for i, p := range partitions {
		offsets[i] = PartitionOffsets{Partition: p, TopicID: topics[p.Topic].id, First: first[p], End: max(end[p], first[p])}
	}
	return offsets, nil
}

// list returns each partition's first or last offset, or its first from a time on (-1 if none).
func (c *client) list(ctx context.Context, partitions []data.Partition, spec confluent.OffsetSpec, isolation confluent.IsolationLevel) (map[data.Partition]int64, error) {
	specs := map[confluent.TopicPartition]confluent.OffsetSpec{}
	for _, p := range partitions {
		specs[at(p, 0)] = spec
	}
	offsets := map[data.Partition]int64{}
	return offsets, c.request(ctx, "list offsets", func(ctx context.Context, admin *confluent.AdminClient) error {
		result, err := admin.ListOffsets(ctx, specs, confluent.SetAdminIsolationLevel(isolation), confluent.SetAdminRequestTimeout(requestTimeout))
		if err != nil {
			return err
		}
		for p, info := range result.ResultInfos {
			if info.Error.Code() != confluent.ErrNoError {
				return fmt.Errorf("%s: %w", partitionOf(p), info.Error)
			}
			offsets[partitionOf(p)] = int64(info.Offset)
		}
		if len(offsets) != len(specs) {
			return errors.New("some partitions are missing from the answer")
		}
		return nil
	})
}
