package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/metrics"
	"github.com/sluice-ml/sluice/runtime/retry"
)

// Options say what a loop reads and where its events go.
type Options struct {
	Name   string
	Topics []string
	Handle function.Handler
	Store  *store.Store

	Drain   bool // return once all that the topics held at the start is stored
	Ticks   bool // send empty events while caught up
	Grouped bool // the pipeline has aggregates

	Log     *slog.Logger
	Metrics *metrics.Metrics // may be nil
}

func (o Options) largestBatch() int {
	if o.Grouped {
		return groupedBatchRecords
	}
	return batchRecords
}

// Together these fit the ten seconds that Docker allows after SIGTERM.
const (
	finishTimeout = 5 * time.Second // for the batches under way
	leaveTimeout  = 3 * time.Second
)

// loop outlives its stints. Whatever ends one (a rebalance, an outage, a topic
// made again), the next begins from the database's progress. That is the only
// way of recovering, and the same as after a crash.
type loop struct {
	Options
	settings Settings
	member   *member
	served   bool // the group has once accepted the member
	buffers  []*buffer
	logged   map[string]int64   // the positions that were last announced
	goal     []PartitionOffsets // of a drain: the partitions that are not yet stored to these ends
}

var errDrained = errors.New("drained")

// Run consumes until ctx ends, and then finishes the batches under way and
// returns nil. It waits out outages: an error is one that a person has to mend.
func Run(ctx context.Context, s Settings, options Options) error {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Topics = slices.Compact(slices.Sorted(slices.Values(options.Topics)))
	buffers, unmap, err := mapBuffers(maxFlights, options.largestBatch())
	if err != nil {
		return err
	}
	defer unmap()
	for {
		l := &loop{Options: options, settings: s, buffers: buffers}
		err := l.run(ctx)
		// Under the newer protocol, librdkafka 2.14.1 may be thrown out for good
		// when it rejoins after the process was paused.
		if !l.served || codeOf(err) != confluent.ErrInvalidRequest {
			return unlessStopped(ctx, err)
		}
		l.Log.Warn("joining the group anew", "error", err)
	}
}

func (l *loop) run(ctx context.Context) (err error) {
	if l.member, err = newMember(l.settings, l.Name, l.Topics, l.Log); err != nil {
		return err
	}
	if err = l.awaitTopics(ctx); err != nil && !l.member.reached.Load() {
		go l.member.close()
		return err
	}

	reporting, stopReporting := context.WithCancel(ctx)
	var reporters sync.WaitGroup
	reporters.Go(func() { every(reporting, time.Second, l.commit) })
	reporters.Go(func() { every(reporting, 2*time.Second, l.reportLag) })

	if err == nil {
		err = l.consume(ctx)
	}

	l.setReady(false)
	stopReporting()
	if !within(leaveTimeout, func() { reporters.Wait(); l.member.leave(l.Topics[0]) }) {
		l.Log.Warn("the group's coordinator does not answer: leaving without it")
	}
	return err
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && !data.IsPermanent(err) {
		return nil
	}
	return err
}

func (l *loop) awaitTopics(ctx context.Context) error {
	err := retry.Do(ctx, l.Log, "reach Kafka", func() (err error) {
		l.goal, err = l.member.offsets(ctx, l.Topics)
		return err
	})
	l.goal = slices.DeleteFunc(l.goal, func(o PartitionOffsets) bool { return o.End == 0 })
	return err
}

func (l *loop) consume(ctx context.Context) error {
	for drained := false; !drained && ctx.Err() == nil; {
		err := retry.Do(ctx, l.Log, "consume", func() error {
			began := time.Now()
			err := (&stint{loop: l}).run(ctx)
			if drained = errors.Is(err, errDrained); drained || err == nil {
				return nil
			}
			l.setReady(false)
			if time.Since(began) > 2*time.Second && !data.IsPermanent(err) {
				l.Log.Warn("going back to the stored progress", "error", err)
				return nil // a new outage, so the waits start short again
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) commit(context.Context) {
	if err := l.member.commit(); err != nil {
		l.Log.Debug("group offsets are behind the database", "error", err) // as in any rebalance
	}
}

// reportLag asks the brokers itself, so that lag keeps rising while nothing is fetched.
func (l *loop) reportLag(ctx context.Context) {
	if l.Metrics == nil {
		return
	}
	offsets, err := l.member.offsets(ctx, l.Topics)
	if err == nil {
		l.setLag(offsets)
	}
}

func (l *loop) setLag(offsets []PartitionOffsets) {
	if l.Metrics == nil {
		return
	}
	positions := l.member.positions()
	for _, o := range offsets {
		if position, ours := positions[o.Partition]; !ours {
			l.Metrics.ForgetLag(o.Partition)
		} else if position != unknown {
			l.Metrics.SetLag(o.Partition, max(o.End-max(position, o.First), 0))
		}
	}
}

func (l *loop) setReady(ready bool) {
	if l.Metrics != nil {
		l.Metrics.SetReady(ready)
	}
}

func every(ctx context.Context, interval time.Duration, do func(context.Context)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do(ctx)
		}
	}
}
