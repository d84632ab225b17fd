package kafka

import (
	"context"
	"fmt"
	"log/slog"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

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
