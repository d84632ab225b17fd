package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// How often a stint does its rounds.
const (
	tickInterval     = time.Second
	topicsInterval   = 2 * time.Second
	progressInterval = 5 * time.Second
	joinWarning      = time.Minute
	drainInterval    = 250 * time.Millisecond
)

// stint reads one set of partitions, from stored progress until something changes.
type stint struct {
	*loop
	offsets []PartitionOffsets // at the start
	reader  *reader
	watch   *watch

	flights []*flight // oldest first
	sizer   sizer

	setback            chan error // from checkProgress
	sent, drainChecked time.Time
}

// run returns nil when ctx ends or the partitions change hands.
func (s *stint) run(ctx context.Context) error {
	lease := s.member.lease()
	defer close(lease.released)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(lease.revoked, stop)()
	for !lease.joined {
		select {
		case <-time.After(joinWarning):
			s.Log.Warn("the group has given this worker no partitions: unless other workers have them all, restart with another --group, "+
				"which carries on from the stored progress", "group", s.settings.GroupID(s.Name))
		case <-reading.Done():
			return nil
		case <-s.member.refused:
			return s.member.refusal
		}
	}
	s.served = true

	err := s.open(reading, lease.partitions)
	if err == nil {
		err = s.pump(reading)
		s.reader.close()
	}
	if rewritten := (rewrittenError{}); errors.As(err, &rewritten) {
		_, err = s.rewritten(reading, s.offsets[s.indexOf(rewritten.Partition)])
	}
	return unlessStopped(reading, err)
}

func (s *stint) indexOf(p data.Partition) int {
	return slices.IndexFunc(s.offsets, func(o PartitionOffsets) bool { return o.Partition == p })
}

func (s *stint) open(ctx context.Context, partitions []data.Partition) (err error) {
	if s.offsets, err = s.member.offsets(ctx, s.Topics); err != nil {
		return err
	}
	s.watch = newWatch(s.member.client, s.offsets)
	if s.settings.From == "latest" {
		if err := s.beginAtEnds(ctx, s.offsets); err != nil {
			return err
		}
	}
	var cursors []cursor
	from := map[string]int64{}
	for _, o := range s.offsets {
		if !slices.Contains(partitions, o.Partition) {
			continue
		}
		c, err := s.resume(ctx, o)
		if err != nil {
			return err
		}
		cursors, from[o.String()] = append(cursors, c), c.spanned
		s.member.advance(o.Partition, c.spanned)
	}
	if !maps.Equal(from, s.logged) {
		s.logged = from
		s.Log.Info("reading", "from", from)
	}
	s.setLag(s.offsets)
	s.setReady(true)
	for _, b := range s.buffers {
		b.reset()
	}
	s.sizer, s.sent, s.setback = sizer{limit: smallBatch, most: s.largestBatch()}, time.Now(), make(chan error, 1)
	s.reader, err = openReader(s.settings, readerConfig(s.settings.GroupID(s.Name)), s.Log, cursors)
	if err == nil {
		s.reader.client.reached.Store(true) // the member has just got through with the same credentials
	}
	return err
}

// pump sends batches until reading ends or one fails, and leaves none under way.
func (s *stint) pump(reading context.Context) error {
	writing, abandon := context.WithCancel(context.WithoutCancel(reading))
	defer abandon()
	defer context.AfterFunc(reading, func() { time.AfterFunc(finishTimeout, abandon) })()

	go every(reading, progressInterval, func(ctx context.Context) {
		if err := s.checkProgress(ctx); err != nil && len(s.setback) == 0 {
			s.setback <- err
		}
	})

	var err error
	for err == nil && reading.Err() == nil {
		err = s.step(reading, writing)
	}
	for len(s.flights) > 0 {
		// The first failure is the cause: those after it were only waiting their turn.
		if failure := s.land(); failure != nil && writing.Err() == nil {
			abandon()
			err = failure
		}
	}
	return err
}

// step forms batches by load. With nothing under way, whatever has arrived goes
// at once. Otherwise records gather, and go only if they fill a batch.
func (s *stint) step(reading, writing context.Context) error {
	for len(s.flights) > 0 && s.flights[0].finished() {
		if err := s.flights[0].err; err != nil {
			return err
		}
		_ = s.land()
	}
	if err := s.rounds(reading); err != nil {
		return err
	}
	idle := len(s.flights) == 0
	if len(s.flights) < maxFlights {
		var wait time.Duration
		if idle && !s.reader.moved() {
			wait = 50 * time.Millisecond
		}
		full, err := s.reader.fill(s.nextBuffer(), s.sizer.limit, wait)
		backlog := full || s.nextBuffer().count > batchRecords
		if s.reader.moved() && (idle || full) || idle && s.tickDue() {
			s.launch(writing, full)
		}
		if err == nil {
			err = s.reader.takeTurns(backlog, s.lead())
		}
		if err != nil || full || idle {
			return err
		}
	}
	select {
	case <-s.flights[0].done:
	case <-reading.Done():
	case <-time.After(5 * time.Millisecond):
	}
	return nil
}

// lead is how many records a partition may get ahead of the others. Aggregates
// pay for a lead with more open groups, which costs more than fetching again.
func (s *stint) lead() int {
	lead := max(2*s.sizer.limit, 1024)
	if s.Grouped {
		return min(lead, batchRecords/2)
	}
	return lead
}

func (s *stint) tickDue() bool {
	return s.Ticks && len(s.reader.cursors) > 0 && time.Since(s.sent) >= tickInterval && len(s.reader.behind()) == 0
}

// rounds looks for what no fetch or write would report.
func (s *stint) rounds(ctx context.Context) error {
	select {
	case <-s.member.refused:
		return s.member.refusal
	case <-s.reader.client.refused:
		return s.reader.client.refusal
	case err := <-s.setback:
		return err
	default:
	}
	if len(s.flights) == 0 { // otherwise each batch sees to it
		if _, err := s.watch.confirm(ctx, time.Now().Add(-topicsInterval)); err != nil {
			return err
		}
	}
	if s.Drain {
		return s.checkDrained(ctx)
	}
	return nil
}

// checkProgress notices a database that was restored, or failed over to a
// replica that lagged, without any write having failed.
func (s *stint) checkProgress(ctx context.Context) error {
	positions := s.member.positions()
	for _, p := range s.reader.partitions {
		stored, _, err := s.Store.Position(ctx, p, s.watch.ids[p.Topic])
		if err != nil {
			return err
		}
		if stored.Offset < positions[p] {
			return fmt.Errorf("the database's progress in %s went back from %d to %d", p, positions[p], stored.Offset)
		}
	}
	return nil
}

// checkDrained also waits for other workers' partitions, which may yet come to us.
func (s *stint) checkDrained(ctx context.Context) error {
	for len(s.goal) > 0 {
		goal := s.goal[0]
		reached, err := s.reached(ctx, goal)
		if !reached {
			return err
		}
		s.goal = s.goal[1:]
	}
	return errDrained
}

func (s *stint) reached(ctx context.Context, goal PartitionOffsets) (bool, error) {
	now := s.indexOf(goal.Partition)
	if now < 0 {
		return true, nil
	}
	if s.offsets[now].TopicID != goal.TopicID || s.offsets[now].End < goal.End {
		goal = s.offsets[now]
		s.goal[0] = goal
	}
	if i, ours := slices.BinarySearchFunc(s.reader.partitions, goal.Partition, comparePartitions); ours {
		return s.reader.cursors[i].position >= goal.End && s.member.positions()[goal.Partition] >= goal.End, nil
	}
	if time.Since(s.drainChecked) < drainInterval {
		return false, nil
	}
	stored, _, err := s.Store.Position(ctx, goal.Partition, goal.TopicID)
	if err != nil || stored.Offset < goal.End {
		s.drainChecked = time.Now()
		return false, err
	}
	return true, nil
}
