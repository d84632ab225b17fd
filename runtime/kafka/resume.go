package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
)

// lookBack is how many offsets before its position a cursor begins, to find a
// record among transaction markers.
const lookBack = 8

// resume returns where to read a partition from: its stored progress, which it
// first begins if there is none.
func (l *loop) resume(ctx context.Context, o PartitionOffsets) (cursor, error) {
	position, found, err := l.Store.Position(ctx, o.Partition, o.TopicID)
	if err != nil {
		return cursor{}, err
	}
	if !found {
		if position, err = l.begin(ctx, o); err != nil {
			return cursor{}, err
		}
	}
	if position.TopicID != "" && o.TopicID != "" && position.TopicID != o.TopicID {
		return l.restart(ctx, o)
	}
	if position.Offset > o.End {
		// End is older than the position, and stops at an open transaction.
		end, err := l.offsetAt(ctx, o.Partition, confluent.LatestOffsetSpec)
		if err != nil {
			return cursor{}, err
		}
		if position.Offset > end {
			return l.rewritten(ctx, o)
		}
	}
	if o.deletedAfter(position) {
		if !l.settings.AcceptLoss {
			return cursor{}, o.deletedError(position.Offset)
		}
		l.Log.Warn("going on without deleted records", "partition", o.Partition, "from", position.Offset, "to", o.First-1)
	}
	c := cursor{Partition: o.Partition, topicID: o.TopicID, spanned: position.Offset, position: position.Offset, newestMillis: position.NewestMillis}
	if position.Witnessed || (found && o.TopicID == "" && position.NewestMillis > 0) {
		c.position -= lookBack
	}
	c.position = max(c.position, o.First)
	return c, nil
}

// deletedAfter reports whether records that were due are gone. Position 0 asks only for the earliest.
func (o PartitionOffsets) deletedAfter(position store.Position) bool {
	onlyMarkers := position.Settled >= o.First && position.WidestGap <= store.MarkerGap
	return position.Offset > 0 && position.Offset < o.First && !onlyMarkers
}

func (o PartitionOffsets) deletedError(position int64) error {
	return data.Permanentf("the brokers deleted offsets %d to %d of %s before they were read: "+
		"run once with --accept-loss to go on without them, and raise the topic's retention", position, o.First-1, o.Partition)
}

// begin records a partition's first position: the group's, or else the earliest.
func (l *loop) begin(ctx context.Context, o PartitionOffsets) (store.Position, error) {
	offset, err := l.groupOffset(ctx, o)
	if err != nil {
		return store.Position{}, err
	}
	if offset == unknown {
		offset = o.First
	}
	if err := l.Store.Start(ctx, o.Partition, o.TopicID, offset); err != nil {
		return store.Position{}, err
	}
	position, _, err := l.Store.Position(ctx, o.Partition, o.TopicID) // another worker may have been first
	return position, err
}

// groupOffset returns where an earlier consumer of the group stopped, or unknown.
func (l *loop) groupOffset(ctx context.Context, o PartitionOffsets) (int64, error) {
	var committed confluent.TopicPartition
	err := l.member.request(ctx, "read the group's offsets", func(ctx context.Context, admin *confluent.AdminClient) error {
		result, err := admin.ListConsumerGroupOffsets(ctx, []confluent.ConsumerGroupTopicPartitions{
			{Group: l.settings.GroupID(l.Name), Partitions: []confluent.TopicPartition{at(o.Partition, 0)}},
		})
		if err != nil {
			return err
		}
		committed = result.ConsumerGroupsTopicPartitions[0].Partitions[0]
		return committed.Error
	})
	if err != nil || committed.Offset < 0 {
		return unknown, err
	}
	if committed.Metadata != nil && *committed.Metadata == l.member.mark {
		l.Log.Warn("ignoring the group's offset: this pipeline committed it, but this database does not have those records",
			"partition", o.Partition, "offset", int64(committed.Offset))
		return unknown, nil
	}
	end, err := l.offsetAt(ctx, o.Partition, confluent.LatestOffsetSpec)
	if err != nil || int64(committed.Offset) > end {
		return unknown, err // of an earlier topic with this name
	}
	return int64(committed.Offset), nil
}

// beginAtEnds carries out --from latest, once for each topic, so that a partition
// added later is read whole. Partition 0 goes last and stands for the topic.
func (l *loop) beginAtEnds(ctx context.Context, offsets []PartitionOffsets) error {
	begun := map[string]bool{}
	for _, o := range offsets {
		if o.Index == 0 {
			var err error
			if _, begun[o.Topic], err = l.Store.Position(ctx, o.Partition, o.TopicID); err != nil {
				return err
			}
		}
	}
	for _, o := range slices.Backward(offsets) {
		if begun[o.Topic] {
			continue
		}
		offset, err := l.groupOffset(ctx, o)
		if err == nil && offset == unknown {
			err = l.Store.Start(ctx, o.Partition, o.TopicID, o.End)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) restart(ctx context.Context, o PartitionOffsets) (cursor, error) {
	l.Log.Warn("the topic was made again: reading it from its start", "partition", o.Partition, "topic_id", o.TopicID)
	err := l.Store.Restart(ctx, o.Partition, o.TopicID)
	return cursor{Partition: o.Partition, topicID: o.TopicID, position: o.First}, err
}

// rewritten deals with a log that ends before its progress, or has new records
// within it. With the same id it has lost its tail; otherwise it is a new topic.
func (l *loop) rewritten(ctx context.Context, o PartitionOffsets) (cursor, error) {
	position, _, err := l.Store.Position(ctx, o.Partition, o.TopicID)
	if err != nil {
		return cursor{}, err
	}
	// The offsets may have come from a topic that was made again a moment ago.
	if topics, err := l.member.describe(ctx, []string{o.Topic}); err != nil || topics[o.Topic].id != o.TopicID {
		return cursor{}, errors.Join(err, fmt.Errorf("topic %q is changing", o.Topic))
	}
	if o.TopicID == "" || position.TopicID != o.TopicID {
		return l.restart(ctx, o)
	}
	if !l.settings.AcceptLoss {
		return cursor{}, data.Permanentf("the brokers have lost the end of %s, which was stored up to offset %d, and new records reuse those offsets: "+
			"run once with --accept-loss to go on from the first record that is newer than the stored ones", o.Partition, position.Offset)
	}
	end, err := l.offsetAt(ctx, o.Partition, confluent.LatestOffsetSpec)
	if err != nil {
		return cursor{}, err
	}
	offset, err := l.offsetAt(ctx, o.Partition, confluent.NewOffsetSpecForTimestamp(position.NewestMillis+1))
	if err != nil {
		return cursor{}, err
	}
	if offset < 0 {
		offset = end
	}
	offset = min(offset, position.Offset)
	l.Log.Warn("going back, as the brokers have lost records", "partition", o.Partition, "from", position.Offset, "to", offset)
	err = l.Store.Rewind(ctx, o.Partition, o.TopicID, offset)
	return cursor{Partition: o.Partition, topicID: o.TopicID, spanned: offset, position: offset}, err
}

func (l *loop) offsetAt(ctx context.Context, p data.Partition, spec confluent.OffsetSpec) (int64, error) {
	offsets, err := l.member.list(ctx, []data.Partition{p}, spec, confluent.IsolationLevelReadUncommitted)
	return offsets[p], err
}
