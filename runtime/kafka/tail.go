package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// TailOptions say which records Tail reads. By default: all, for ever.
type TailOptions struct {
	Latest  bool   // only the records that come from now on
	ToEnd   bool   // return at the ends that the partitions have now
	Started func() // called once a record that is produced will be read
	Log     *slog.Logger
}

// Tail passes the topics' records to each as they come, and keeps no progress.
// The records are valid only during the call. It returns each's error, or ctx's.
func Tail(ctx context.Context, s Settings, topics []string, options TailOptions, each func([]data.Record) error) error {
	offsets, err := Offsets(ctx, s, topics)
	if err != nil {
		return err
	}
	var cursors []cursor
	ends := map[data.Partition]int64{}
	for _, o := range offsets {
		c := cursor{Partition: o.Partition, position: o.First}
		if options.Latest {
			c.position = o.End
		}
		if options.ToEnd {
			ends[o.Partition] = o.End
		}
		cursors = append(cursors, c)
	}
	if options.Started != nil {
		options.Started()
	}
	return read(ctx, s, s.GroupID("reader"), cmp.Or(options.Log, slog.New(slog.DiscardHandler)), cursors, ends, each)
}

// read goes from the cursors to the ends, or on for ever if there are none.
func read(ctx context.Context, s Settings, group string, log *slog.Logger, cursors []cursor, ends map[data.Partition]int64, each func([]data.Record) error) error {
	const bytes, records = 1 << 20, 4096
	config := readerConfig(group)
	config["queued.max.messages.kbytes"], config["queued.min.messages"] = 2*bytes>>10, 2*records
	r, err := openReader(s, config, log, cursors)
	if err != nil {
		return err
	}
	defer r.close()

	b := newBuffer(make([]byte, bytes), records)
	for len(ends) == 0 || slices.ContainsFunc(r.cursors, func(c cursor) bool { return c.position < ends[c.Partition] }) {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.reset()
		_, failure := r.fill(b, records, 50*time.Millisecond)
		batch := b.unpack(r.partitions)
		if len(ends) > 0 {
			batch = slices.DeleteFunc(batch, func(r data.Record) bool {
				return r.Offset >= ends[data.Partition{Topic: r.Topic, Index: r.Partition}]
			})
		}
		if len(batch) > 0 {
			if err := each(batch); err != nil {
				return err
			}
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}
