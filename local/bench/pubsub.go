package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

func (l *lab) pubsub(ctx context.Context) error {
	j := irisJob(feed{topic: "iris", records: l.Records / 3})
	pipeline := strings.Replace(irisPipeline(), "KAFKA_TOPIC", "PUBSUB_SUBSCRIPTION", 1)
	script := func(name string) func(...string) starter {
		return func(env ...string) starter { return python("requirements.txt", name, 1, env...) }
	}
	_, err := l.compare(ctx, "Pub/Sub pull from the embedded server", backlogMeasures,
		l.pull("sluice", j, func(env ...string) starter { return sluice(pipeline, env...) }),
		l.pull("tuned Python, the raw stream", j, script("subscriber.py")),
		l.pull("tuned Python, the client's callbacks", irisJob(feed{topic: "iris", records: j.records / 4}), script("callbacks.py")),
	)
	return err
}

func (l *lab) pull(name string, j job, start func(env ...string) starter) contender {
	return contender{name, func(ctx context.Context) (f figures, err error) {
		server, err := pubsubfake.Start("")
		if err != nil {
			return nil, err
		}
		defer server.Close()
		if err := server.Create(j.topic, j.topic); err != nil {
			return nil, err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return server.Feed(ctx, pubsubfake.Feed{Topic: j.topic, Count: j.records, Backlog: 25_000, Message: func(i int) pubsubfake.Message {
				return pubsubfake.Message{Data: tutorial.Record(i)}
			}})
		})
		group.Go(func() error {
			return l.withTrial(ctx, j.topic, j.schema, func(t *trial) (err error) {
				f, err = t.drain(ctx, j, start("PUBSUB_EMULATOR_HOST="+server.Addr(), fmt.Sprint("SUBSCRIPTION=projects/local/subscriptions/", j.topic)))
				return err
			})
		})
		err = group.Wait()
		return f, err
	}}
}
