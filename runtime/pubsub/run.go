package pubsub

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/retry"
)

// Options say what Run reads, and what it does with it.
type Options struct {
	// Sources are the pipeline's. Those that name a subscription are read.
	Sources []*pipeline.Source

	// Handle is called with one event at a time.
	Handle func(context.Context, data.Event) (data.Result, error)

	Drain bool // return after Settings.Idle without a message
	Ticks bool // send empty events while no message comes
	Log   *slog.Logger

	// SetReady, if set, is told whether messages are being taken.
	SetReady func(bool)
}

// stopGrace is how long a transaction may go on once Run is told to stop.
// Cloud Run kills a container ten seconds after it asks it to.
const stopGrace = 8 * time.Second

// Run pulls messages, or takes pushed ones if Settings.Push is set, until ctx
// ends or an error is permanent. It lets the transaction in hand commit first.
func Run(ctx context.Context, settings Settings, options Options) error {
	settings, err := settings.withDefaults()
	if err != nil {
		return err
	}
	subscriptions, err := subscriptionsOf(options.Sources)
	if err != nil {
		return err
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	if options.SetReady == nil {
		options.SetReady = func(bool) {}
	}
	defer options.SetReady(false)

	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })()

	r := &runner{Settings: settings, Options: options, subscriptions: subscriptions, queue: newQueue(settings.Batch)}
	if settings.Push != "" {
		return r.servePush(ctx, work)
	}
	return r.pull(ctx, work)
}

// Check reports what would keep Run from starting, and takes no message.
func Check(ctx context.Context, settings Settings, sources []*pipeline.Source) error {
	subscriptions, err := subscriptionsOf(sources)
	if err != nil {
		return err
	}
	if settings.Push != "" {
		_, _, err := settings.pushGuard()
		return err
	}
	client, err := connect(ctx, settings.Connection, subscriptions)
	if err != nil {
		return err
	}
	defer client.Close()
	return checkAll(ctx, client, subscriptions)
}

type runner struct {
	Settings
	Options
	subscriptions []*subscription
	queue         *queue

	// awaitService, set for pull, returns once Pub/Sub answers. The client
	// reconnects in silence, and an outage must not pass for a quiet stream.
	awaitService func() (wasAway bool, err error)
}

type subscription struct {
	name           string // as the pipeline file spells it
	fullName       string // set for pull
	dedupAttribute string
}

func subscriptionsOf(sources []*pipeline.Source) ([]*subscription, error) {
	var subscriptions []*subscription
	for _, source := range sources {
		if !source.PubSub {
			continue
		}
		name := source.Topics[0]
		i := slices.IndexFunc(subscriptions, func(s *subscription) bool { return s.name == name })
		if i < 0 {
			subscriptions = append(subscriptions, &subscription{name: name, dedupAttribute: source.DedupAttribute})
		} else if subscriptions[i].dedupAttribute != source.DedupAttribute {
			return nil, source.Pos.Errorf("another stream reads the subscription %s with a different DEDUP_ATTRIBUTE: give both the same", name)
		}
	}
	if len(subscriptions) == 0 {
		return nil, data.Permanentf("no stream has a PUBSUB_SUBSCRIPTION")
	}
	return subscriptions, nil
}

// tickEvery is how often time is let pass on a quiet subscription.
const tickEvery = time.Second

// probeEvery is how often a quiet subscription is checked to be still there.
const probeEvery = 10 * time.Second

// commitBatches gives commit whatever came while the batch before was being
// stored, so a batch grows with the load and a lone message waits for nothing.
// It returns when ctx ends, on commit's error, or once drained.
func (r *runner) commitBatches(ctx context.Context, commit func(records []data.Record) (stored bool, err error)) error {
	defer r.queue.close()
	ticker := time.NewTicker(min(tickEvery, r.Idle))
	defer ticker.Stop()
	var records []data.Record
	for busy, probed := time.Now(), time.Now(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.queue.filled:
		case <-ticker.C:
		}
		batch := r.queue.take()
		if len(batch) == 0 {
			quiet := time.Since(busy)
			drained := r.Drain && quiet >= r.Idle
			if r.awaitService != nil && (drained || min(quiet, time.Since(probed)) >= probeEvery) {
				wasAway, err := r.awaitService()
				if err != nil {
					return err
				}
				if probed = time.Now(); wasAway {
					busy = probed // the silence begins anew
					continue
				}
			}
			if drained {
				return nil
			}
			if !r.Ticks || quiet < tickEvery {
				continue
			}
		}
		records = records[:0]
		for i := range batch {
			records = append(records, batch[i].record)
		}
		stored, err := commit(records)
		clear(records)
		r.queue.settle(batch, stored)
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			busy = time.Now()
		}
	}
	return nil
}

// keepTrying retries an outage until ctx ends, which is no error.
func (r *runner) keepTrying(ctx context.Context, what string, try func() error) (done bool, err error) {
	err = retry.Do(ctx, r.Log, what, try)
	if err != nil && ctx.Err() != nil && !data.IsPermanent(err) {
		return false, nil
	}
	return err == nil, err
}
