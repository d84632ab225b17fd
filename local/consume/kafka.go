package consume

import (
	"context"
	"errors"
	"log/slog"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

// Where to begin in a partition that the group has no offset for.
const (
	Earliest = "earliest"
	Latest   = "latest"
	None     = "none" // that is an error
)

// KafkaOptions say what to read.
type KafkaOptions struct {
	Topics []string
	ToEnd  bool // stop at the ends that the partitions have now
	Log    *slog.Logger

	// Started, if set, is called once a record that is produced will be read.
	Started func()
}

// Kafka reads topics, as a member of the settings' Group if they have one.
func Kafka(settings kafka.Settings, options KafkaOptions) Source {
	return func(ctx context.Context, r *Receiver) error {
		if settings.Group != "" {
			return readAsMember(ctx, settings, options, r)
		}
		if settings.From == None {
			return errors.New("--from none resumes at a group's offsets: add --group")
		}
		tail := kafka.TailOptions{Latest: settings.From == Latest, ToEnd: options.ToEnd, Log: options.Log, Started: func() {
			options.started()
			r.awaitRecords()
		}}
		return kafka.Tail(ctx, settings, options.Topics, tail, func(records []data.Record) error {
			_, err := r.take(ctx, records)
			return err
		})
	}
}

func (o KafkaOptions) started() {
	if o.Started != nil {
		o.Started()
	}
}
