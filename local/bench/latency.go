package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/stack"
)

func (l *lab) latency(ctx context.Context) error {
	j := irisJob(tutorialFeed(1, 12_000))
	_, err := l.compare(ctx, "From produce to commit at 1,000 records/s", []measure{tail, median},
		l.steady("sluice", j, sluice(irisPipeline())),
		l.steady("tuned Python, waiting 1 ms", j, tunedPython(1, "WAIT=0.001")),
	)
	return err
}

// steady feeds a job's records one a millisecond, and times each from the call
// that produces it until a poll finds it committed. The first sixth only warms up.
func (l *lab) steady(name string, j job, start starter) contender {
	return contender{name, func(ctx context.Context) (f figures, err error) {
		topic := l.unique("steady")
		if err := stack.CreateTopic(ctx, l.kafka.Addr(), topic, j.partitions); err != nil {
			return nil, err
		}
		err = l.withTrial(ctx, topic, j.schema, func(t *trial) (err error) {
			f, err = t.steady(ctx, j, start)
			return err
		})
		return f, err
	}}
}

func (t *trial) steady(ctx context.Context, j job, start starter) (figures, error) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(t.kafka.Addr()), kgo.DefaultProduceTopic(t.topic), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	r, err := t.start(ctx, start)
	if err != nil {
		return nil, err
	}
	defer r.stop()

	sent, committed := make([]time.Time, j.records), make([]time.Time, 0, j.records)
	seen := func(done int, at time.Time) {
		for len(committed) < min(done, j.records) {
			committed = append(committed, at)
		}
	}
	if err := producer.ProduceSync(ctx, kgo.SliceRecord(j.value(0))).FirstErr(); err != nil {
		return nil, err
	}
	if err := t.follow(ctx, r, j, 1, 10*time.Millisecond, seen); err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.follow(groupCtx, r, j, j.records, time.Millisecond, seen) })
	group.Go(func() error {
		produced, began := kgo.AbortingFirstErrPromise(producer), time.Now()
		for i := 1; i < j.records; i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Millisecond)))
			sent[i] = time.Now()
			producer.Produce(groupCtx, kgo.SliceRecord(j.value(i)), produced.Promise())
		}
		return produced.Err()
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var millis []float64
	for i := j.records / 6; i < j.records; i++ {
		millis = append(millis, committed[i].Sub(sent[i]).Seconds()*1000)
	}
	_, peak := r.usage()
	return figures{median: percentile(millis, 50), tail: percentile(millis, 99), memory: float64(peak) / 1e6}, j.check(ctx, t)
}
