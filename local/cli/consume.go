package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/alecthomas/kong"

	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/local/consume"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/pubsub"
)

type consumeCmd struct {
	Topics []string `name:"topic" short:"t" placeholder:"NAME" help:"The Kafka topics to read."`

	Count int           `short:"n" placeholder:"N" help:"Stop after this many records."`
	Idle  time.Duration `placeholder:"DURATION" help:"Stop when no record has come for this long, as in 5s."`
	ToEnd bool          `short:"e" help:"Stop at the ends that the Kafka topics have now."`

	Output    string `short:"o" placeholder:"FOLDER" help:"Write a file for each topic here, and nothing to stdout."`
	Overwrite bool   `help:"Replace files that are already there."`
	Decode    bool   `help:"Write each value as plain JSON: Avro and Protobuf decoded, Connect and Debezium envelopes removed."`
	Registry  string `name:"schema-registry" env:"SLUICE_SCHEMA_REGISTRY" placeholder:"URL" help:"The Schema Registry, for --decode."`
	Metadata  bool   `help:"Write each record as a JSON object with its place, time, key and headers."`
	Quiet     bool   `short:"q" help:"Show no summary."`

	Kafka kafka.Settings `embed:""`

	Subscriptions []string          `name:"subscription" short:"s" group:"Pub/Sub" placeholder:"NAME" help:"The Pub/Sub subscriptions to read. What is written is acknowledged."`
	Create        bool              `group:"Pub/Sub" help:"Create --topic on Pub/Sub, and the subscriptions to it."`
	PubSub        pubsub.Connection `embed:""`
}

// BeforeReset makes --group and --from this command's own. They read no
// variable: in a pipeline's environment it would take that pipeline's partitions.
func (c *consumeCmd) BeforeReset(parsed *kong.Context) error {
	for _, flag := range parsed.Flags() {
		switch flag.Name {
		case "group":
			flag.Tag.Envs, flag.Help = nil, "Share the partitions with this group, resume at its offsets and commit them."
		case "from":
			flag.Tag.Envs, flag.Help = nil, "Where to begin without a group's offset: earliest, latest, or none for an error."
			flag.Enum += "," + consume.None
		case "accept-loss":
			flag.Hidden = true
		}
	}
	return nil
}

func (c *consumeCmd) check() error {
	fromPubSub := len(c.Subscriptions) > 0
	switch {
	case !fromPubSub && len(c.Topics) == 0:
		return errors.New("name a Kafka topic with --topic, or a Pub/Sub subscription with --subscription")
	case c.Count < 0 || c.Idle < 0:
		return errors.New("--count and --idle cannot be negative")
	case c.Overwrite && c.Output == "":
		return errors.New("--overwrite concerns the files of --output")
	case c.Create && (!fromPubSub || len(c.Topics) != 1), fromPubSub && !c.Create && len(c.Topics) > 0:
		return errors.New("to create a subscription, give --subscription, one --topic and --create; to read one, only --subscription")
	case fromPubSub && (c.Kafka.Group != "" || c.Kafka.From != consume.Earliest || c.ToEnd):
		return errors.New("--group, --from and --to-end are for Kafka: a subscription keeps its own place, and --idle ends the reading")
	}
	return nil
}

func (c *consumeCmd) Run(ctx context.Context, term *terminal) error {
	began := time.Now()
	c.Topics, c.Subscriptions = distinctNames(c.Topics), distinctNames(c.Subscriptions)
	if err := c.check(); err != nil {
		return err
	}
	note := func(text string) { fmt.Fprintln(term.Err, text) }
	started := func() {
		if !c.Quiet {
			note("waiting for records")
		}
	}
	names, source := c.Topics, consume.Kafka(c.Kafka, consume.KafkaOptions{
		Topics: c.Topics, ToEnd: c.ToEnd, Started: started, Log: slog.New(slog.NewTextHandler(term.Err, nil)),
	})
	if len(c.Subscriptions) > 0 {
		options := consume.PubSubOptions{Subscriptions: c.Subscriptions, Started: started}
		if c.Create {
			options.CreateOn = c.Topics[0]
		}
		names, source = c.Subscriptions, consume.PubSub(c.PubSub, options)
	}
	output, err := c.open(term, names, note)
	if err != nil {
		return err
	}
	summary, err := consume.Run(ctx, source, output, consume.Limits{Count: c.Count, Idle: c.Idle})
	if err = errors.Join(err, output.Close()); err != nil || c.Quiet {
		return err
	}
	report := fmt.Sprintf("%s in %s", countRecords(int64(summary.Count)), time.Since(began).Round(time.Millisecond))
	if summary.Count > 0 && summary.Count != c.Count && !c.ToEnd {
		report += fmt.Sprintf(", the last after %s", summary.Last.Sub(began).Round(time.Millisecond))
	}
	note(report)
	return nil
}

func (c *consumeCmd) open(term *terminal, names []string, note func(string)) (*consume.Output, error) {
	style := consume.Style{Metadata: c.Metadata, Note: note}
	if c.Decode {
		var registry *decode.Registry
		if c.Registry != "" {
			var err error
			if registry, err = decode.NewRegistry(c.Registry); err != nil {
				return nil, err
			}
		}
		style.Decode = decode.NewViewer(registry).JSON
	}
	if c.Output == "" {
		return consume.ToStream(term.Out, style), nil
	}
	existing := consume.Refuse
	if c.Overwrite {
		existing = consume.Overwrite
	} else if c.Kafka.Group != "" || len(c.Subscriptions) > 0 { // each run goes on from the one before
		existing = consume.Append
	}
	return consume.ToFiles(c.Output, names, existing, style)
}
