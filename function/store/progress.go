package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// claim is a batch's hold on one partition, from BEGIN to COMMIT.
type claim struct {
	data.Span
	stated     bool // the event gave the span, so a gap before it is unread and must stay open
	first, end int  // the partition's records in the batch

	// Read under the lock.
	id              int64
	previousTopicID string
	known           ranges

	// contradicted means that a record has shown the known ranges to be another log's.
	contradicted bool
}

// claimsOf returns a batch's partitions in the order in which all workers lock them.
func claimsOf(batch *data.Batch) []*claim {
	byPartition := map[data.Partition]*claim{}
	var claims []*claim
	add := func(c *claim) { byPartition[c.Partition], claims = c, append(claims, c) }
	for _, span := range batch.Spans {
		add(&claim{Span: span, stated: true})
	}
	records := batch.Records
	for first, end := 0, 0; first < len(records); first = end {
		partition := data.Partition{Topic: records[first].Topic, Index: records[first].Partition}
		for end < len(records) && records[end].Partition == partition.Index && records[end].Topic == partition.Topic {
			end++
		}
		from, to := records[first].Offset, records[end-1].Offset+1
		if byPartition[partition] == nil {
			add(&claim{Span: data.Span{Partition: partition, From: from, To: to}})
		}
		c := byPartition[partition]
		c.first, c.end, c.From, c.To = first, end, min(c.From, from), max(c.To, to)
	}
	slices.SortFunc(claims, func(a, b *claim) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index)) })
	return claims
}

// lock queues the statement that locks the partition and reads its progress.
func (c *claim) lock(opening *pgx.Batch, pipeline string, fixture bool) {
	topic := c.Topic
	if fixture {
		topic += "/" + c.TopicID // each file is a log of its own
	}
	opening.Queue("SELECT * FROM sluice.claim_partition($1, $2, $3, $4, $5, $6, $7)",
		pipeline, topic, c.Index, fixture, c.TopicID, c.From, c.To,
	).QueryRow(func(row pgx.Row) error {
		c.known, c.contradicted = nil, false
		return row.Scan(&c.id, &c.previousTopicID, &c.known)
	})
}

// byOffset reports whether offsets, and not ids, tell this partition's repeats.
func (c *claim) byOffset(batch *data.Batch) bool {
	return c.first == c.end || (batch.Records[c.first].ID == "" && batch.Records[c.first].Replay == 0)
}

// markDuplicates leaves out the partition's records that are already settled.
func (c *claim) markDuplicates(ctx context.Context, tx *Tx, batch *data.Batch) error {
	records := batch.Records[c.first:c.end]
	switch {
	case batch.InOrder && (len(c.known) == 0 || c.known[0].End < c.From):
		return fmt.Errorf("the database's progress in %s has gone back from offset %d", c.Partition, c.From)
	case c.byOffset(batch):
		c.contradicted = c.known.contradict(records)
		for i := range records {
			repeated := i > 0 && records[i].Offset == records[i-1].Offset
			if repeated || (!c.contradicted && c.known.covering(records[i].Offset) != nil) {
				batch.MarkDuplicate(c.first + i)
			}
		}
		return nil
	case records[0].Replay != 0:
		return c.claimDeadLetters(ctx, tx, batch)
	default:
		all := make([]int, len(records))
		for i := range all {
			all[i] = c.first + i
		}
		return c.claimMessageIDs(ctx, tx, batch, all)
	}
}

// restarted reports whether the partition's offsets have begun again.
func (c *claim) restarted() bool {
	return c.contradicted || (c.TopicID != "" && c.previousTopicID != "" && c.TopicID != c.previousTopicID && len(c.known) == 0)
}

// advance returns the partition's ranges once the batch is settled.
func (c *claim) advance(batch *data.Batch) ranges {
	if !c.byOffset(batch) {
		return c.known
	}
	before := c.known
	if c.restarted() {
		before = ranges{rangeOf(0, 0, nil, batch.Received)} // the new log is owed from its start
	} else if !c.stated {
		before = before.withoutOldGaps(batch.Received)
	}
	return before.with(rangeOf(c.From, c.To, batch.Records[c.first:c.end], batch.Received))
}

// settle queues the write of the partition's next ranges and of its counts.
func (c *claim) settle(tx *Tx, next ranges, outcomes []data.Outcome) {
	topicID := cmp.Or(c.TopicID, c.previousTopicID)
	gone, written := c.known.changesTo(next)
	if c.contradicted {
		topicID, gone, written = c.TopicID, nil, next
	}
	var counts [data.Skipped + 1]int64
	for _, outcome := range outcomes {
		counts[outcome]++
	}
	tx.Defer("SELECT sluice.settle_partition($1, $2, $3, $4, $5, $6, $7)",
		c.id, topicID, gone, written, counts[data.Stored], counts[data.Dead], counts[data.Skipped])
}
