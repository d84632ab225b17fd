package kafka

import (
	"context"
	"fmt"
	"log/slog"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
)

// StoredOffsets returns where a consumer that goes by group offsets has to start,
// so that the store misses no record.
func StoredOffsets(ctx context.Context, s Settings, progress *store.Store, topics []string) (map[data.Partition]int64, error) {
	offsets, err := Offsets(ctx, s, topics)
	if err != nil {
		return nil, err
	}
	positions, begun := map[data.Partition]int64{}, false
	for _, o := range offsets {
		position, found, err := progress.Position(ctx, o.Partition, o.TopicID)
		switch {
		case err != nil:
			return nil, err
		case position.Offset > o.End && position.TopicID == "":
			position.Offset = 0 // of an earlier topic with this name
		case position.Offset > o.End:
			return nil, fmt.Errorf("%s is stored up to offset %d but ends at %d: run `sluice run --drain` first, which finds out why",
				o.Partition, position.Offset, o.End)
		case o.deletedAfter(position) && !s.AcceptLoss:
			return nil, o.deletedError(position.Offset)
		}
		positions[o.Partition], begun = max(position.Offset, o.First), begun || found
	}
	if !begun {
		return nil, fmt.Errorf("the pipeline %s has no progress in this database: check --name and --database, "+
			"or use a new group to start from the earliest record", progress.Name())
	}
	return positions, nil
}

// SetGroupOffsets moves a group, which must have no members, to a pipeline's positions.
func SetGroupOffsets(ctx context.Context, s Settings, group, name string, positions map[data.Partition]int64) error {
	c, err := connect(s, confluent.ConfigMap{"group.id": group}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { go c.close() }()
	return c.request(ctx, "set the offsets of group "+group, func(ctx context.Context, admin *confluent.AdminClient) error {
		result, err := admin.AlterConsumerGroupOffsets(ctx, []confluent.ConsumerGroupTopicPartitions{
			{Group: group, Partitions: marked(positions, markOf(name))},
		})
		if err == nil {
			err = firstError(result.ConsumerGroupsTopicPartitions[0].Partitions)
		}
		switch codeOf(err) {
		case confluent.ErrUnknownMemberID, confluent.ErrRebalanceInProgress, confluent.ErrIllegalGeneration, confluent.ErrStaleMemberEpoch:
			return fmt.Errorf("it is in use: stop its consumers, or disable its Lambda trigger, and try again (%w)", err)
		default:
			return err
		}
	})
}
