package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"text/tabwriter"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/worker"
)

type offsetsCmd struct {
	Settings config.Settings `embed:""`
	Kafka    kafka.Settings  `embed:""`

	Lambda bool `help:"Set the groups of the Lambda template's triggers, <group>-<topic>."`
	DryRun bool `help:"Print the offsets and change nothing."`
}

func (c *offsetsCmd) Run(ctx context.Context, term *terminal) error {
	stored, err := openStored(ctx, c.Settings)
	if err != nil {
		return err
	}
	defer stored.Close()
	topics := worker.KafkaTopics(stored.Pipeline)
	if len(topics) == 0 {
		return errors.New("this pipeline reads no Kafka topic, and so has no offsets")
	}
	positions, err := kafka.StoredOffsets(ctx, c.Kafka, stored.Store, topics)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(term.Out, 0, 0, 2, ' ', 0)
	defer table.Flush() // after a failure too, to show what was set
	fmt.Fprintln(table, "GROUP\tTOPIC\tPARTITION\tOFFSET")
	for _, topic := range topics {
		group := c.Kafka.GroupID(stored.Name())
		if c.Lambda {
			group += "-" + topic
		}
		ofTopic := maps.Clone(positions)
		maps.DeleteFunc(ofTopic, func(p data.Partition, _ int64) bool { return p.Topic != topic })
		if !c.DryRun {
			if err := kafka.SetGroupOffsets(ctx, c.Kafka, group, stored.Name(), ofTopic); err != nil {
				return err
			}
		}
		for i := range int32(len(ofTopic)) {
			fmt.Fprintf(table, "%s\t%s\t%d\t%d\n", group, topic, i, ofTopic[data.Partition{Topic: topic, Index: i}])
		}
	}
	return nil
}
