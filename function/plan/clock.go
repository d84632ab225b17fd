package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
)

// A clock is a pipeline's event time: one row of sluice.clocks, read and written
// once a batch under the pipeline's lock. Times are microseconds since 1970.
type clock struct {
	// Updated is the wall-clock time of the last event.
	Updated int64 `json:"updated"`

	// Partitions is keyed by stream, and then by partition.
	Partitions map[string]map[string]partitionClock `json:"partitions"`

	// Statements is keyed by the name that a window or a join defines.
	Statements map[string]statementClock `json:"statements"`
}

type partitionClock struct {
	Newest int64 `json:"newest"` // the greatest event time that was believed
	Quiet  int64 `json:"quiet"`  // for how long the running pipeline has had no record from it

	// Ahead is for how long all its event times have been ahead of the clock.
	Ahead int64 `json:"ahead,omitempty"`
}

// A statementClock only rises.
type statementClock struct {
	// Closed is the time through which windows are final, or a join waits no more.
	Closed int64 `json:"closed_through"`

	// Pruned is the time before which a join takes no rows. Idleness never moves it.
	Pruned int64 `json:"pruned_through"`
}

// unseen stands for the partitions of a stream whose number is not known.
const unseen = "*"

// minTick is the least that may pass between two events of a running pipeline.
const minTick = 2 * time.Second

func loadClock(ctx context.Context, tx *store.Tx, batch *data.Batch, sources []*source) (*clock, error) {
	c := &clock{Updated: forever, Partitions: map[string]map[string]partitionClock{}, Statements: map[string]statementClock{}}
	var stored []byte
	err := tx.QueryRow(ctx, "SELECT clock::text FROM sluice.clocks WHERE pipeline = $1 AND fixture = $2", tx.Pipeline, batch.Fixture).Scan(&stored)
	if err == nil {
		err = json.Unmarshal(stored, c)
	}
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return nil, fmt.Errorf("read the watermarks: %w", err)
	}
	c.tick(batch, sources)
	return c, nil
}

// tick lets wall-clock time pass for every partition that the batch says nothing of.
func (c *clock) tick(batch *data.Batch, sources []*source) {
	now := batch.Received.UnixMicro()
	elapsed := max(0, now-c.Updated)
	if c.Updated == forever || now > c.Updated {
		c.Updated = now
	}
	if batch.Fixture { // its results must not depend on when it is run
		elapsed = 0
	}
	active := activePartitions(batch)
	streams := slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return len(s.Key) > 0 })
	allSlept := !slices.ContainsFunc(streams, func(s *source) bool { return !s.time.read(c).idle })
	for _, s := range streams {
		// After a silence of all partitions, as in an outage upstream, each may have a
		// backlog. The first to speak must not close windows on the others.
		wakes := allSlept && len(active) > 0
		if s.time.read(c).idle {
			for p := range active {
				wakes = wakes || slices.Contains(s.Topics, p.Topic)
			}
		}
		// A long gap means that the pipeline was down, not that the topic was quiet.
		passed := min(elapsed, max(s.IdleTimeout/2, minTick).Microseconds())
		before, after := c.Partitions[s.Name], map[string]partitionClock{}
		for name, isActive := range partitionsOf(s, batch, active, before) {
			p, known := before[name]
			switch {
			case !known:
				p.Newest = never
			case isActive || wakes:
				p.Quiet = 0
			default:
				p.Quiet += passed
			}
			if p.Ahead > 0 {
				p.Ahead += passed
			}
			after[name] = p
		}
		c.Partitions[s.Name] = after
	}
}

func activePartitions(batch *data.Batch) map[data.Partition]bool {
	active := map[data.Partition]bool{}
	for _, p := range batch.Behind {
		active[p] = true
	}
	var last data.Partition
	for i := range batch.Records {
		record := &batch.Records[i]
		if p := (data.Partition{Topic: record.Topic, Index: record.Partition}); p != last && record.Replay == 0 {
			active[p], last = true, p
		}
	}
	return active
}

// partitionsOf names a source's partitions, and tells whether each is active.
func partitionsOf(s *source, batch *data.Batch, active map[data.Partition]bool, known map[string]partitionClock) map[string]bool {
	partitions := map[string]bool{}
	for _, topic := range s.Topics {
		count := max(s.Partitions, batch.Partitions[topic])
		if count == 0 && !s.PubSub && !batch.Fixture {
			partitions[unseen] = false
		}
		for p := range active {
			if p.Topic == topic {
				count = max(count, min(int(p.Index)+1, maxUnseenPartitions))
				partitions[p.String()] = true
			}
		}
		for p := (data.Partition{Topic: topic}); ; p.Index++ {
			if _, seen := known[p.String()]; !seen && int(p.Index) >= count {
				break
			}
			partitions[p.String()] = active[p]
		}
	}
	if len(partitions) == 0 {
		partitions[data.Partition{Topic: s.Topics[0]}.String()] = false
	}
	return partitions
}

// maxUnseenPartitions bounds how many partitions one record's number can imply.
const maxUnseenPartitions = 100_000

func (c *clock) clone() *clock {
	if c == nil {
		return nil
	}
	cloned := &clock{Updated: c.Updated, Partitions: map[string]map[string]partitionClock{}, Statements: maps.Clone(c.Statements)}
	for name, partitions := range c.Partitions {
		cloned.Partitions[name] = maps.Clone(partitions)
	}
	return cloned
}

func (c *clock) statement(name string) statementClock {
	if s, known := c.Statements[name]; known {
		return s
	}
	return statementClock{Closed: never, Pruned: never}
}

func (c *clock) save(tx *store.Tx, fixture bool) error {
	if c == nil {
		return nil
	}
	encoded, err := json.Marshal(c)
	tx.Defer("INSERT INTO sluice.clocks VALUES ($1, $2, $3::text::jsonb) ON CONFLICT (pipeline, fixture) DO UPDATE SET clock = excluded.clock",
		tx.Pipeline, fixture, string(encoded))
	return err
}
