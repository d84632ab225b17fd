package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-ml/sluice/local/produce"
	"github.com/sluice-ml/sluice/local/recordfile"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/pubsub"
)

type produceCmd struct {
	File   string   `arg:"" optional:"" help:"Lines, JSON Lines, a JSON array or CSV (default: stdin)."`
	Topics []string `name:"topic" short:"t" required:"" placeholder:"NAME" help:"Where to send. Every topic gets every record."`

	Labels produce.Labels `embed:""`

	Acks    string        `enum:"0,1,all" default:"all" help:"How many replicas must have a record: 0, 1 or all."`
	Rate    float64       `placeholder:"N" help:"The most records a second."`
	Repeat  int           `default:"1" placeholder:"N" help:"Send the input this many times; 0 for no end."`
	Timeout time.Duration `default:"30s" help:"How long to try to connect, and to deliver a record."`
	Quiet   bool          `short:"q" help:"Show no progress and no summary."`

	Create     bool `help:"Create the topics that are missing."`
	Partitions int  `placeholder:"N" help:"Partitions of a new Kafka topic (default: the brokers')."`
	Replicas   int  `placeholder:"N" help:"Replicas of a new Kafka topic (default: the brokers')."`

	Reading recordfile.Options `embed:"" group:"File"`
	Kafka   kafka.Settings     `embed:""`

	UsePubSub     bool              `name:"pubsub" group:"Pub/Sub" help:"Publish to Pub/Sub, as a topic named projects/P/topics/T also does."`
	Subscriptions []string          `name:"subscription" short:"s" group:"Pub/Sub" placeholder:"NAME" help:"With --create, first subscribe this to the topic."`
	PubSub        pubsub.Connection `embed:""`
}

func (c *produceCmd) BeforeReset(parsed *kong.Context) error { return hideGroupFlags(parsed) }

func (c *produceCmd) toPubSub() bool {
	return c.UsePubSub || len(c.Subscriptions) > 0 || slices.ContainsFunc(c.Topics, func(topic string) bool { return strings.HasPrefix(topic, "projects/") })
}

func (c *produceCmd) check() error {
	switch {
	case len(c.Topics) == 0:
		return errors.New("name a topic with --topic")
	case !(c.Rate >= 0) || c.Repeat < 0 || c.Partitions < 0 || c.Replicas < 0:
		return errors.New("--rate, --repeat, --partitions and --replicas cannot be negative")
	case c.Timeout < time.Second || c.Timeout > 24*time.Hour:
		return errors.New("--timeout must be from 1s to 24h")
	case !c.Create && c.Partitions+c.Replicas+len(c.Subscriptions) > 0:
		return errors.New("--partitions, --replicas and --subscription say what to create: add --create")
	case c.toPubSub() && (c.Acks != "all" || c.Partitions+c.Replicas > 0):
		return errors.New("--acks, --partitions and --replicas are for Kafka: leave them out for Pub/Sub")
	case len(c.Subscriptions) > 0 && len(c.Topics) > 1:
		return errors.New("a subscription reads one topic: give one --topic with --subscription")
	}
	return nil
}

func (c *produceCmd) Run(ctx context.Context, term *terminal) error {
	began := time.Now()
	c.Topics = distinctNames(c.Topics)
	if err := c.check(); err != nil {
		return err
	}
	pace := produce.Pace{Repeat: c.Repeat, Rate: c.Rate}
	input := &produce.Input{Path: c.File, Stdin: term.In, Options: c.Reading, Labels: c.Labels, Note: func(note string) { fmt.Fprintln(term.Err, note) }}
	input.MaxBytes, input.Remedy = produce.KafkaMaxBytes(c.Kafka), "if the topic takes more, give -X message.max.bytes=N"
	if c.toPubSub() {
		input.MaxBytes, input.Remedy = produce.PubSubMaxBytes, "Pub/Sub takes no more, so split it"
	}
	records, err := input.Prepare(ctx, pace)
	if err != nil {
		return err
	}

	tally := new(produce.Tally)
	sink, err := c.connect(ctx, term, tally)
	if err != nil {
		return err
	}
	defer sink.Close()
	stopProgress := func() {}
	if typed := records == 0 && isTerminal(term.In); !c.Quiet && !typed {
		stopProgress = produce.ShowProgress(term.Err, isTerminal(term.Err), tally, records*int64(c.Repeat*len(c.Topics)))
	}
	err = produce.Run(ctx, input, pace, sink, tally)
	stopProgress()
	if err != nil || c.Quiet {
		return err
	}
	verb, where := "delivered", c.Topics[0]
	if c.Acks == "0" {
		verb = "sent, unconfirmed,"
	}
	if len(c.Topics) > 1 {
		where = fmt.Sprintf("each of %d topics", len(c.Topics))
	}
	fmt.Fprintf(term.Err, "%s %s to %s in %s\n", countRecords(tally.Delivered()/int64(len(c.Topics))), verb, where, time.Since(began).Round(time.Millisecond))
	return nil
}

func (c *produceCmd) connect(ctx context.Context, term *terminal, tally *produce.Tally) (produce.Sink, error) {
	if c.toPubSub() {
		return produce.NewPubSub(ctx, c.PubSub, produce.PubSubOptions{Topics: c.Topics, Timeout: c.Timeout, Create: c.Create, Subscriptions: c.Subscriptions}, tally)
	}
	return produce.NewKafka(ctx, c.Kafka, produce.KafkaOptions{
		Topics: c.Topics, Acks: c.Acks, Timeout: c.Timeout, Log: slog.New(slog.NewTextHandler(term.Err, nil)),
		Create: c.Create, Partitions: c.Partitions, Replicas: c.Replicas,
	}, tally)
}

// distinctNames tidies a list as it is typed: "a, b,a" is a and b.
func distinctNames(names []string) []string {
	var distinct []string
	for _, name := range names {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

func countRecords(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}
