// Package decode turns records into the declared columns of a source.
//
// Each format parses a record into the same tree of values. Envelopes and change
// events are unwrapped there, and one set of rules converts values to columns.
package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-faster/jx"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Decoder reads the records of one source. It is safe for concurrent use.
type Decoder struct {
	source   *pipeline.Source
	registry *Registry
	times    timeFormat
	fields   []data.Field // of its frames
	keys     []int        // the columns of the PRIMARY KEY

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
	d := &Decoder{source: source, registry: registry, times: times, fields: source.Columns}
	for _, name := range source.Key {
		column := slices.IndexFunc(source.Columns, func(f data.Field) bool { return f.Name == name })
		if column < 0 {
			return nil, source.Pos.Errorf("%s has no column %s for its PRIMARY KEY: declare it", source.Name, name)
		}
		d.keys = append(d.keys, column)
	}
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

// Decode returns a row for each live record of the source's topics. It rejects
// a bad record, and gives a skipped one no row. An error means that no record
// is at fault, as when the schema registry is down.
func (d *Decoder) Decode(ctx context.Context, batch *data.Batch) (*data.Frame, error) {
	r, _ := d.readers.Get().(*reader)
	defer d.release(r)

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
		if down, ok := errors.AsType[outage](err); ok {
			return nil, fmt.Errorf("decode %s: %w", d.source.Name, down.error)
		}
		batch.Reject(i, data.StageDecode, err.Error())
		for _, column := range frame.Columns {
			column.Truncate(frame.Len())
		}
	}
	return frame, nil
}

// reader is the working memory of one call of Decode, and its caches.
type reader struct {
	tree
	decoder             *Decoder
	columns, keyColumns *binder
	tokens              jx.Decoder
	envelopes           []envelope
	schemas             map[schemaID]lookup // what the registry has said in this batch
	digits              [64]byte            // holds a number while it is converted

	// Of the current record:
	hasSchema bool
	written   int
}

func (d *Decoder) newReader() *reader {
	r := &reader{decoder: d, columns: newBinder(d.source.Columns), schemas: map[schemaID]lookup{}}
	var keys []data.Field
	for _, column := range d.keys {
		keys = append(keys, d.source.Columns[column])
	}
	r.keyColumns = newBinder(keys)
	for i := range r.columns.targets {
		r.columns.targets[i].strict = r.columns.targets[i].name == d.source.Timestamp
	}
	return r
}

// release pools a reader, unless a huge record has bloated it.
func (d *Decoder) release(r *reader) {
	if cap(r.values) > maxValues/10 || cap(r.spare) > maxRecordBytes/10 {
		return
	}
	// The pool must not keep the batch's bytes alive.
	clear(r.values[:cap(r.values)])
	r.tokens.ResetBytes(nil)
	clear(r.schemas)
	d.readers.Put(r)
}

// readRow parses a record, and returns its row and what to do with it.
func (r *reader) readRow(ctx context.Context, record *data.Record) (ref, action, error) {
	r.reset()
	r.hasSchema, r.written = false, 0
	if record.Value == nil {
		return none, remove, nil
	}
	if len(record.Value) > maxRecordBytes {
		return none, ignore, errTooLarge
	}
	root, err := r.readValue(ctx, record)
	if err != nil {
		return none, ignore, err
	}
	return r.unwrap(root)
}

// appendRecord adds a record's row to the columns. After an error, some of them may have grown.
func (r *reader) appendRecord(ctx context.Context, record *data.Record, columns []*data.Column) (added bool, err error) {
	row, action, err := r.readRow(ctx, record)
	keys := r.decoder.keys
	switch {
	case err != nil:
		return false, err
	case action == ignore, action != upsert && keys == nil:
		return false, nil
	case action == truncate:
		return false, errTruncate
	}
	if err := r.findColumns(row, action); err != nil {
		return false, err
	}
	if keys != nil {
		if err := r.completeKey(ctx, record); err != nil {
			return false, err
		}
		for column := range r.columns.found {
			if action == remove && !slices.Contains(keys, column) {
				r.columns.found[column] = none
			}
		}
		columns[len(columns)-1].AppendInt(oneIf(action == remove))
	}
	return true, r.appendFound(r.columns, columns)
}

func (r *reader) findColumns(row ref, action action) error {
	v := r.at(row)
	matched, err := r.columns.find(&r.tree, v)
	// A table may declare its key alone, and that may be in the record's key alone.
	onlyKeys := len(r.decoder.keys) == len(r.columns.targets)
	switch {
	case err != nil, matched, action == remove, onlyKeys:
		return err
	case v.kind == object:
		return r.noDeclaredField(v)
	case r.hasSchema && len(r.columns.targets)-len(r.decoder.keys) == 1:
		r.columns.found[r.decoder.valueColumns()[0]] = row
		return nil
	default:
		return fmt.Errorf("the record is %s, not an object with fields: write one object a record, or set VALUE_FORMAT = 'RAW'", r.show(v))
	}
}

// valueColumns lists the columns outside the PRIMARY KEY.
func (d *Decoder) valueColumns() []int {
	var columns []int
	for column := range d.source.Columns {
		if !slices.Contains(d.keys, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (r *reader) noDeclaredField(row *value) error {
	const most = 8
	var has, declared []string
	for m := row.first(); m != none && len(has) <= most; m = r.at(m).next {
		has = append(has, quote(r.at(m).name))
	}
	for _, t := range r.columns.targets[:min(len(r.columns.targets), most+1)] {
		declared = append(declared, t.name)
	}
	list := func(names []string) string {
		if len(names) > most {
			names[most] = "…"
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return fmt.Errorf("none of the record's fields %s is a column of %s %s: declare the names that the producer writes",
		list(has), r.decoder.source.Name, list(declared))
}
