package kafka

import (
	"fmt"
	"math"
	"slices"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// turns keeps the partitions that have a backlog abreast. Each time its queue
// has been full, librdkafka starts again from the same partition, and so never
// gets to the last ones. Windows could then not close until the backlog is gone.
type turns struct {
	taken   []int // records, less those of the partition that is furthest behind
	resting []bool
	heard   time.Time // when the backlog last moved
}

// patience is how long partitions rest for one that yields nothing, as when it has no leader.
const patience = 500 * time.Millisecond

func newTurns(partitions int) turns {
	return turns{taken: make([]int, partitions), resting: make([]bool, partitions)}
}

// takeTurns unassigns the partitions that are twice the lead ahead of the others,
// until those have caught up. What had been fetched for them is fetched again.
func (r *reader) takeTurns(backlog bool, lead int) error {
	t := &r.turns
	if len(r.cursors) < 2 || !backlog && !slices.Contains(t.resting, true) {
		return nil
	}
	behind, least := make([]bool, len(r.cursors)), math.MaxInt
	for i := range behind {
		if behind[i] = r.isBehind(i); behind[i] {
			least = min(least, t.taken[i])
		}
	}
	if backlog || least > 0 {
		t.heard = time.Now()
	}
	var rest, wake []confluent.TopicPartition
	for i, c := range r.cursors {
		if t.taken[i] -= least; !behind[i] || time.Since(t.heard) > patience {
			t.taken[i] = 0
		}
		switch {
		case !t.resting[i] && t.taken[i] > 2*lead:
			t.resting[i], rest = true, append(rest, at(c.Partition, c.position))
		case t.resting[i] && t.taken[i] < lead/2:
			r.queue.renew(i)
			t.resting[i], wake = false, append(wake, at(c.Partition, c.position))
		}
	}
	if len(rest) > 0 {
		if err := r.client.IncrementalUnassign(rest); err != nil {
			return fmt.Errorf("rest partitions: %w", err)
		}
	}
	if len(wake) > 0 {
		if err := r.client.IncrementalAssign(wake); err != nil {
			return fmt.Errorf("fetch partitions again: %w", err)
		}
	}
	return nil
}
