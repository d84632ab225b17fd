package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

// member holds this worker's place in the consumer group. It learns which
// partitions are ours and fetches none, so it answers the group on time however
// long the database or a model takes.
//
// The group only shares out the work. The database decides what has been
// stored, so two workers may briefly believe that they own a partition.
type member struct {
	*client
	mark string

	leaseMu sync.Mutex // held through a rebalance
	joined  bool       // the group has given us our share, if only an empty one
	current *lease

	storedMu sync.Mutex
	stored   map[data.Partition]int64 // our partitions' progress, or unknown

	commitMu  sync.Mutex
	committed map[data.Partition]int64
}

const unknown = -1

// lease is the right to read some partitions until revoked is done.
type lease struct {
	joined     bool
	partitions []data.Partition
	revoked    context.Context
	revoke     context.CancelFunc
	released   chan struct{}
}

// markOf is the metadata by which a pipeline knows its own group offsets.
func markOf(name string) string { return "sluice:" + name }

func newMember(s Settings, name string, topics []string, log *slog.Logger) (*member, error) {
	config := confluent.ConfigMap{
		"group.id":                           s.GroupID(name),
		"topic.metadata.refresh.interval.ms": 5000, // how soon a new partition is read
	}
	// Under the newer protocol these are the broker's to set.
	if properties, _ := s.properties(); properties["group.protocol"] != "consumer" {
		config["session.timeout.ms"], config["heartbeat.interval.ms"] = 10_000, 1000
	}
	c, err := newClient(s, config, log)
	if err != nil {
		return nil, err
	}
	m := &member{client: c, mark: markOf(name), stored: map[data.Partition]int64{}, committed: map[data.Partition]int64{}}
	// Before the first Poll: the binding sets the callback only after it has
	// subscribed, and would deal with a quick assignment itself.
	err = c.SubscribeTopics(topics, m.rebalance)
	c.startPolling()
	if err != nil {
		go c.close()
		return nil, fmt.Errorf("join the group: %w", err)
	}
	return m, nil
}

// lease returns our partitions. The caller closes released when it is done with them.
func (m *member) lease() *lease {
	m.leaseMu.Lock()
	defer m.leaseMu.Unlock()
	m.current = &lease{joined: m.joined, partitions: slices.SortedFunc(maps.Keys(m.positions()), comparePartitions), released: make(chan struct{})}
	m.current.revoked, m.current.revoke = context.WithCancel(context.Background())
	return m.current
}

// rebalance runs inside Poll. It always answers, and with no partitions, as the
// client would otherwise fetch them from the group's offsets.
func (m *member) rebalance(consumer *confluent.Consumer, event confluent.Event) error {
	cooperative := consumer.GetRebalanceProtocol() == "COOPERATIVE"
	switch event := event.(type) {
	case confluent.AssignedPartitions:
		m.take(event.Partitions)
		if cooperative {
			return consumer.IncrementalAssign(nil)
		}
		return consumer.Assign(nil)
	case confluent.RevokedPartitions:
		m.giveUp(event.Partitions, consumer.AssignmentLost())
		if cooperative {
			return consumer.IncrementalUnassign(nil)
		}
		return consumer.Unassign()
	}
	return nil
}

func (m *member) take(partitions []confluent.TopicPartition) {
	m.leaseMu.Lock()
	defer m.leaseMu.Unlock()
	m.storedMu.Lock()
	defer m.storedMu.Unlock()
	for _, p := range partitions {
		m.stored[partitionOf(p)] = unknown
	}
	if m.current != nil && (len(partitions) > 0 || !m.joined) {
		m.current.revoke()
	}
	m.joined = true
}

// giveUp lets the batches under way finish and commits their offsets, so that
// the next owner repeats nothing even if it is not sluice.
func (m *member) giveUp(partitions []confluent.TopicPartition, lost bool) {
	if len(partitions) == 0 {
		return
	}
	m.leaseMu.Lock()
	defer m.leaseMu.Unlock()
	if m.current != nil {
		m.current.revoke()
		<-m.current.released
	}
	m.joined = m.GetRebalanceProtocol() == "COOPERATIVE" // else a new share follows
	if !lost {
		within(2*time.Second, func() { _ = m.commit() })
	}
	m.storedMu.Lock()
	defer m.storedMu.Unlock()
	for _, p := range partitions {
		delete(m.stored, partitionOf(p))
	}
}

// advance notes how far the database has stored a partition.
func (m *member) advance(p data.Partition, offset int64) {
	m.storedMu.Lock()
	defer m.storedMu.Unlock()
	if _, ours := m.stored[p]; ours {
		m.stored[p] = offset
	}
}

func (m *member) positions() map[data.Partition]int64 {
	m.storedMu.Lock()
	defer m.storedMu.Unlock()
	return maps.Clone(m.stored)
}

// commit tells the group what the database has stored, for lag tools and other
// consumers. It blocks while the coordinator is away.
func (m *member) commit() error {
	m.commitMu.Lock()
	defer m.commitMu.Unlock()
	positions := m.positions()
	maps.DeleteFunc(positions, func(_ data.Partition, offset int64) bool { return offset == unknown })
	if len(positions) == 0 || maps.Equal(positions, m.committed) {
		return nil
	}
	results, err := m.CommitOffsets(marked(positions, m.mark))
	if err = errors.Join(err, firstError(results)); err != nil {
		return fmt.Errorf("commit the group's offsets: %w", err)
	}
	m.committed = positions
	return nil
}

func marked(positions map[data.Partition]int64, mark string) []confluent.TopicPartition {
	offsets := make([]confluent.TopicPartition, 0, len(positions))
	for p, offset := range positions {
		next := at(p, offset)
		next.Metadata = &mark
		offsets = append(offsets, next)
	}
	return offsets
}

func firstError(partitions []confluent.TopicPartition) error {
	for _, p := range partitions {
		if p.Error != nil {
			return fmt.Errorf("%s: %w", partitionOf(p), p.Error)
		}
	}
	return nil
}

// leave commits, leaves the group and has the client closed. It takes as long
// as the coordinator is away: librdkafka 2.14.1 crashes if it is closed while
// it still has to leave a group whose coordinator it cannot reach.
func (m *member) leave(topic string) {
	_ = m.commit()
	_ = m.Unsubscribe()
	for deadline := time.Now().Add(time.Second); len(m.positions()) > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond) // until giveUp has run
	}
	probe := []confluent.TopicPartition{at(data.Partition{Topic: topic}, 0)}
	for {
		// The coordinator answers in order, so by then it has seen us leave.
		_, err := m.Committed(probe, int(requestTimeout.Milliseconds()))
		var failure confluent.Error
		if !errors.As(err, &failure) || failure.Code() > confluent.ErrNoError || failure.IsFatal() {
			break
		}
		time.Sleep(time.Second)
	}
	go func() {
		m.commitMu.Lock()
		defer m.commitMu.Unlock()
		m.close()
	}()
}

// within reports whether a call that cannot be cancelled has returned in time.
func within(timeout time.Duration, call func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
		return true
	case <-time.After(timeout):
		return false
	}
}
