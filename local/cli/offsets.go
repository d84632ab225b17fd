package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

type offsetsCmd struct {
	Settings config.Settings `embed:""`
	Kafka    kafka.Settings  `embed:""`

	Lambda bool `help:"Set the groups of the Lambda template's triggers, <group>-<topic>."`
	DryRun bool `help:"Print the offsets and change nothing."`
}

func (c *offsetsCmd) Run(ctx context.Context, term *terminal) error {
	p, err := c.Settings.ReadPipeline()
	if err != nil {
		return err
	}
	var topics []string
	for _, source := range p.Sources {
		if source.PubSub {
			return errors.New("this pipeline reads Pub/Sub, which has no offsets")
		}
		topics = append(topics, source.Topics...)
	}
	slices.Sort(topics)
	if c.Settings.Database == "" {
		return errors.New("the progress is in the database: set --database or DATABASE_URL")
	}
	pool, err := config.NewPool(ctx, c.Settings.Database)
	if err != nil {
		return err
	}
	defer pool.Close()
	progress := store.New(pool, p, store.Options{Name: c.Settings.Name, Timeout: c.Settings.Timeout})
	positions, err := kafka.StoredOffsets(ctx, c.Kafka, progress, topics)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(term.Out, 0, 0, 2, ' ', 0)
	defer table.Flush() // after a failure too, to show what was set
	fmt.Fprintln(table, "GROUP\tTOPIC\tPARTITION\tOFFSET")
	for _, topic := range slices.Compact(topics) {
		group := c.Kafka.GroupID(progress.Name())
		if c.Lambda {
			group += "-" + topic
		}
		ofTopic := maps.Clone(positions)
		maps.DeleteFunc(ofTopic, func(p data.Partition, _ int64) bool { return p.Topic != topic })
		if !c.DryRun {
			if err := kafka.SetGroupOffsets(ctx, c.Kafka, group, progress.Name(), ofTopic); err != nil {
				return err
			}
		}
		for i := range int32(len(ofTopic)) {
			fmt.Fprintf(table, "%s\t%s\t%d\t%d\n", group, topic, i, ofTopic[data.Partition{Topic: topic, Index: i}])
		}
	}
	return nil
}
