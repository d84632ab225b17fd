package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/worker"
)

// reachTimeout is how long a command that only looks waits for a server.
const reachTimeout = 10 * time.Second

type statusCmd struct {
	Config config.Settings `embed:""`
	Kafka  kafka.Settings  `embed:""`
	JSON   bool            `name:"json" help:"Print JSON."`
}

type statusReport struct {
	Pipeline    string            `json:"pipeline"`
	Partitions  []partitionReport `json:"partitions"`
	DeadLetters int64             `json:"dead_letters_waiting"`
	LastReason  string            `json:"last_reason,omitempty"`
	Warnings    []string          `json:"warnings,omitempty"`
}

type partitionReport struct {
	store.PartitionStatus
	End *int64 `json:"end"`
	Lag *int64 `json:"lag"`
}

func (c *statusCmd) Run(ctx context.Context, term *terminal) error {
	stored, err := openStored(ctx, c.Config)
	if err != nil {
		return err
	}
	defer stored.Close()
	status, err := stored.Status(ctx)
	if err != nil {
		return err
	}
	report := statusReport{Pipeline: stored.Name(), Partitions: []partitionReport{}, DeadLetters: status.DeadLetters, LastReason: status.LastReason}
	for _, partition := range status.Partitions {
		report.Partitions = append(report.Partitions, partitionReport{PartitionStatus: partition})
		if partition.WidestGap > store.MarkerGap {
			report.warn("%s has a gap of %d offsets that were never delivered: unless the topic is compacted or they were aborted, "+
				"`sluice run --drain` or `sluice offsets --lambda` reads them", partition.Partition, partition.WidestGap)
		}
		if partition.Failing {
			report.warn("MOST RECENT RECORDS OF %s ARE DEAD LETTERS", partition.Partition)
		}
	}
	if topics := worker.KafkaTopics(stored.Pipeline); len(topics) > 0 {
		ctx, cancel := context.WithTimeout(ctx, reachTimeout)
		defer cancel()
		offsets, err := kafka.Offsets(ctx, c.Kafka, topics)
		if err != nil {
			report.warn("lag is unknown: %v", err)
		}
		for _, partition := range offsets {
			report.addLag(partition)
		}
	}
	if c.JSON {
		return json.NewEncoder(term.Out).Encode(report)
	}
	return report.print(term.Out)
}

func (r *statusReport) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *statusReport) addLag(offsets kafka.PartitionOffsets) {
	i := slices.IndexFunc(r.Partitions, func(p partitionReport) bool { return p.Partition == offsets.Partition })
	if i < 0 {
		i, r.Partitions = len(r.Partitions), append(r.Partitions, partitionReport{PartitionStatus: store.PartitionStatus{Partition: offsets.Partition}})
	}
	p := &r.Partitions[i]
	settled := p.Settled
	if p.TopicID != "" && offsets.TopicID != "" && p.TopicID != offsets.TopicID {
		settled = 0
		r.warn("%s has been made again: it will be read from its start", p.Partition)
	}
	p.End, p.Lag = &offsets.End, new(max(offsets.End-max(settled, offsets.First), 0))
}

func (r *statusReport) print(out io.Writer) error {
	number := func(n *int64) any {
		if n == nil {
			return "-"
		}
		return *n
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "pipeline %s\n\nTOPIC\tPARTITION\tPOSITION\tEND\tLAG\tSTORED\tDEAD\tSKIPPED\tLAST COMMIT\n", r.Pipeline)
	for _, p := range r.Partitions {
		last := "never"
		if !p.UpdatedAt.IsZero() {
			last = max(time.Since(p.UpdatedAt), 0).Round(time.Second).String() + " ago"
		}
		fmt.Fprintf(table, "%s\t%d\t%v\t%v\t%v\t%d\t%d\t%d\t%s\n",
			p.Topic, p.Index, number(p.Position), number(p.End), number(p.Lag), p.Stored, p.Dead, p.Skipped, last)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(out, "\ndead letters waiting: %d\n", r.DeadLetters)
	if r.DeadLetters > 0 {
		fmt.Fprintf(out, "latest reason: %s\nsee `sluice dead-letters list`; after a fix, `sluice dead-letters replay` stores them\n", printable(r.LastReason))
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(out, "warning: %s\n", warning)
	}
	return nil
}
