// Package decode turns records into the declared columns of a source.
//
// Each format parses a record into the same tree of values. Envelopes and change
// events are unwrapped there, and one set of rules converts values to columns.
package decode

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Decoder reads the records of one source. It is safe for concurrent use.
type Decoder struct {
	source   *pipeline.Source
	registry *Registry
	times    timeFormat
	fields   []data.Field    // of its frames
	keys     []int           // the columns of the PRIMARY KEY
	others   []int           // and the rest
	names    [][]byte        // of the columns
	declared map[string]bool // every column and nested field, in lower case

	// wholeEvents is set if the source declares a change event's own fields, before or after.
	wholeEvents bool

	readers sync.Pool
}

// New checks a source's options and returns its decoder. The registry may be nil.
func New(source *pipeline.Source, registry *Registry) (*Decoder, error) {
	times, err := parseTimeFormat(source.TimestampFormat)
	if err != nil {
		return nil, source.Pos.Errorf("TIMESTAMP_FORMAT '%s' cannot be used: %w", source.TimestampFormat, err)
	}
	d := &Decoder{source: source, registry: registry, times: times, fields: source.Columns, declared: map[string]bool{}}
	for _, name := range source.Key {
		column := slices.IndexFunc(source.Columns, func(f data.Field) bool { return f.Name == name })
		if column < 0 {
			return nil, source.Pos.Errorf("%s has no column %s for its PRIMARY KEY: declare it", source.Name, name)
		}
		d.keys = append(d.keys, column)
	}
	for column, field := range source.Columns {
		if d.names = append(d.names, []byte(field.Name)); !slices.Contains(d.keys, column) {
			d.others = append(d.others, column)
		}
	}
	d.declare(data.Type{Fields: source.Columns})
	if d.keys != nil {
		d.fields = append(slices.Clip(d.fields), data.Field{Name: pipeline.DeletedColumn, Type: data.Type{Kind: data.Boolean}})
	}
	d.wholeEvents = slices.ContainsFunc(source.Columns, func(f data.Field) bool {
		return f.Type.Kind == data.Struct && (strings.EqualFold(f.Name, "before") || strings.EqualFold(f.Name, "after"))
	})
	if err := d.checkFormat(); err != nil {
		return nil, err
	}
	d.readers.New = func() any { return d.newReader() }
	return d, nil
}

func (d *Decoder) declare(t data.Type) {
	if t.Elem != nil {
		d.declare(*t.Elem)
	}
	for _, field := range t.Fields {
		d.declared[strings.ToLower(field.Name)] = true
		d.declare(field.Type)
	}
}

// Decode returns a row for each live record of the source's topics. It rejects
// a bad record, and gives a skipped one no row. An error means that no record
// is at fault, as when the schema registry is down.
func (d *Decoder) Decode(ctx context.Context, batch *data.Batch) (*data.Frame, error) {
	r, _ := d.readers.Get().(*reader)
	defer d.release(r)
	r.fixture = batch.Fixture

	frame := data.NewFrame(d.fields, len(batch.Records))
	for i := range batch.Records {
		record := &batch.Records[i]
		if !batch.Live(i) || !slices.Contains(d.source.Topics, record.Topic) {
			continue
		}
		added, err := r.appendRecord(ctx, record, frame.Columns)
		if err == nil {
			if added {
				frame.Origin = append(frame.Origin, i)
			}
			continue
		}
		if IsOutage(err) {
			return nil, fmt.Errorf("decode %s: %w", d.source.Name, err)
		}
		batch.Reject(i, data.StageDecode, err.Error())
		for _, column := range frame.Columns {
			column.Truncate(frame.Len())
		}
	}
	return frame, nil
}
