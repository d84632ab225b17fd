package consume

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

const (
	memberBatch     = 1000
	commitEvery     = time.Second
	requestMillis   = 10_000
	pollWaitMillis  = 20
	cooperativeName = "COOPERATIVE"
)

// member reads its share of a group's partitions. It commits an offset only
// after the record is written, so a crash may repeat records but loses none.
type member struct {
	KafkaOptions
	settings kafka.Settings
	consumer *confluent.Consumer
	receiver *Receiver

	bounds   map[data.Partition]kafka.PartitionOffsets // as they were at the start
	next     map[data.Partition]int64                  // of the assigned partitions: the first offset not written
	assigned bool
	dirty    bool // next is ahead of the group's offsets
	batch    []data.Record
	failure  error // of a rebalance, whose callback cannot return one
}

func readAsMember(ctx context.Context, settings kafka.Settings, options KafkaOptions, r *Receiver) error {
	offsets, err := kafka.Offsets(ctx, settings, options.Topics)
	if err != nil {
		return err
	}
	m := &member{KafkaOptions: options, settings: settings, receiver: r, bounds: map[data.Partition]kafka.PartitionOffsets{}, next: map[data.Partition]int64{}}
	for _, o := range offsets {
		m.bounds[o.Partition] = o
	}
	if err := m.connect(); err != nil {
		return err
	}
	defer m.consumer.Close()
	if err := m.consumer.SubscribeTopics(options.Topics, func(_ *confluent.Consumer, event confluent.Event) error {
		m.failure = errors.Join(m.failure, m.rebalance(ctx, event))
		return nil
	}); err != nil {
		return err
	}
	err = m.read(ctx)
	if failure := m.commit(); failure != nil {
		return failure
	}
	return err
}

func (m *member) connect() error {
	shared, err := m.settings.ClientConfig()
	if err != nil {
		return err
	}
	config := confluent.ConfigMap{
		"group.id":                 m.settings.Group,
		"auto.offset.reset":        "earliest", // for offsets that retention has passed
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"enable.partition.eof":     true,
		"fetch.queue.backoff.ms":   5,
		"fetch.wait.max.ms":        100,
	}
	if m.settings.From == None {
		config["auto.offset.reset"] = "error"
	}
	maps.Copy(config, shared)
	if m.consumer, err = confluent.NewConsumer(&config); err != nil {
		return fmt.Errorf("the Kafka settings: %s", m.settings.Redact(err.Error()))
	}
	go m.settings.ForwardLogs(m.Log, m.consumer.Logs())
	return nil
}

func (m *member) read(ctx context.Context) error {
	for committed := time.Now(); ctx.Err() == nil && !m.atEnd(); {
		if err := m.gather(ctx); err != nil {
			return err
		}
		if err := m.write(ctx); err != nil {
			return err
		}
		if time.Since(committed) >= commitEvery {
			if err := m.commit(); err != nil { // as during a rebalance; the last commit is the one that counts
				m.Log.Warn("will try again", "error", err)
			}
			committed = time.Now()
		}
	}
	return nil
}

// gather takes the messages that have arrived, and waits only for the first.
func (m *member) gather(ctx context.Context) error {
	for wait := pollWaitMillis; m.failure == nil && len(m.batch) < min(memberBatch, m.receiver.wanted()); wait = 0 {
		switch event := m.consumer.Poll(wait).(type) {
		case *confluent.Message:
			if err := event.TopicPartition.Error; err != nil {
				return m.explain(err)
			}
			m.batch = append(m.batch, recordOf(event))
		case confluent.PartitionEOF: // the end may lie past the last record, behind transaction markers
			if err := m.write(ctx); err != nil {
				return err
			}
			m.advance(partitionOf(confluent.TopicPartition(event)), int64(event.Offset))
			return nil
		case confluent.OAuthBearerTokenRefresh:
			if err := m.settings.RefreshToken(ctx, m.consumer); err != nil {
				return err
			}
		case confluent.Error:
			if err := m.explain(event); !passes(event) {
				return err
			}
		case nil:
			return m.failure
		}
	}
	return m.failure
}

// passes reports whether the client recovers from an error with nothing lost.
func passes(err confluent.Error) bool {
	switch err.Code() { // the rest end the command
	case confluent.ErrTransport, confluent.ErrAllBrokersDown, confluent.ErrResolve, confluent.ErrTimedOut, confluent.ErrMaxPollExceeded:
		return true
	}
	return false
}

func (m *member) explain(err error) error {
	if failure := (confluent.Error{}); errors.As(err, &failure) && failure.Code() == confluent.ErrAutoOffsetReset {
		return fmt.Errorf("the offset of the group %s is no longer in the topic (%w): use --from earliest to go on with what is left", m.settings.Group, err)
	}
	return fmt.Errorf("read as the group %s: %s", m.settings.Group, m.settings.Redact(err.Error()))
}

func (m *member) write(ctx context.Context) error {
	if len(m.batch) == 0 {
		return nil
	}
	written, err := m.receiver.take(ctx, m.batch)
	for i, record := range m.batch[:written] {
		if i+1 == written || m.batch[i+1].Partition != record.Partition || m.batch[i+1].Topic != record.Topic {
			m.advance(data.Partition{Topic: record.Topic, Index: record.Partition}, record.Offset+1)
		}
	}
	m.batch = m.batch[:0]
	return err
}

func (m *member) advance(p data.Partition, next int64) {
	if current, ours := m.next[p]; ours && current != next {
		m.next[p], m.dirty = next, true
	}
}

func (m *member) atEnd() bool {
	if !m.ToEnd || !m.assigned {
		return false
	}
	for p, next := range m.next {
		if next < m.bounds[p].End {
			return false
		}
	}
	return true
}

func (m *member) commit() error {
	if !m.dirty || len(m.next) == 0 {
		return nil
	}
	if err := m.receiver.output.sync(); err != nil {
		return err
	}
	var offsets []confluent.TopicPartition
	for p, next := range m.next {
		offsets = append(offsets, confluent.TopicPartition{Topic: &p.Topic, Partition: p.Index, Offset: confluent.Offset(next)})
	}
	results, err := m.consumer.CommitOffsets(offsets)
	for _, result := range results {
		err = errors.Join(err, result.Error)
	}
	if err != nil {
		return fmt.Errorf("commit the offsets of the group %s, whose last records may come again: %w", m.settings.Group, err)
	}
	m.dirty = false
	return nil
}

func (m *member) rebalance(ctx context.Context, event confluent.Event) error {
	cooperative := m.consumer.GetRebalanceProtocol() == cooperativeName
	switch event := event.(type) {
	case confluent.AssignedPartitions:
		partitions, err := m.starts(event.Partitions)
		if cooperative {
			return errors.Join(err, m.consumer.IncrementalAssign(partitions))
		}
		return errors.Join(err, m.consumer.Assign(partitions))
	case confluent.RevokedPartitions:
		err := m.write(ctx)
		if failure := m.commit(); failure != nil {
			m.Log.Warn("leaving partitions", "error", failure)
		}
		for _, p := range event.Partitions {
			delete(m.next, partitionOf(p))
		}
		if cooperative {
			return errors.Join(err, m.consumer.IncrementalUnassign(event.Partitions))
		}
		m.assigned = false
		m.receiver.pauseIdle()
		return errors.Join(err, m.consumer.Unassign())
	}
	return nil
}

// starts gives each partition its first offset. One that the group lacks is
// committed even if no record comes, so that the next run misses nothing.
func (m *member) starts(partitions []confluent.TopicPartition) ([]confluent.TopicPartition, error) {
	if len(partitions) > 0 {
		var err error
		if partitions, err = m.consumer.Committed(partitions, requestMillis); err != nil {
			return nil, m.explain(err)
		}
	}
	starts := map[data.Partition]int64{}
	for i := range partitions {
		at, p := &partitions[i], partitionOf(partitions[i])
		switch {
		case at.Error != nil:
			return nil, m.explain(at.Error)
		case at.Offset >= 0:
		case m.settings.From == None:
			return nil, fmt.Errorf("the group %s has no offset for %s: use --from earliest or --from latest", m.settings.Group, p)
		case m.settings.From == Latest:
			at.Offset, m.dirty = confluent.Offset(m.bounds[p].End), true
		default:
			at.Offset = confluent.Offset(m.bounds[p].First)
		}
		starts[p] = int64(at.Offset)
	}
	maps.Copy(m.next, starts)
	m.assigned = true
	m.started()
	m.Started = nil
	m.receiver.awaitRecords()
	return partitions, nil
}

func partitionOf(p confluent.TopicPartition) data.Partition {
	return data.Partition{Topic: *p.Topic, Index: p.Partition}
}

func recordOf(m *confluent.Message) data.Record {
	at := m.TopicPartition
	record := data.Record{Topic: *at.Topic, Partition: at.Partition, Offset: int64(at.Offset), Key: m.Key, Value: m.Value}
	if m.TimestampType != confluent.TimestampNotAvailable {
		record.Millis = m.Timestamp.UnixMilli()
	}
	for _, header := range m.Headers {
		record.Headers = append(record.Headers, data.Header(header))
	}
	return record
}
