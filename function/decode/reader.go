package decode

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-faster/jx"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// reader is the working memory of one call of Decode, and its caches.
type reader struct {
	tree
	decoder             *Decoder
	columns, keyColumns *binder
	tokens              jx.Decoder
	envelopes           []envelope
	layouts             layouts
	schemas             map[schemaID]lookup // what the registry has said in this batch
	digits              [64]byte            // holds a number while it is converted
	present             []bool              // which of an object's defaults are not needed
	fixture             bool

	// Of the current record:
	format    pipeline.Format // as its registered schema says; "" without one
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
	r.format, r.hasSchema, r.written = "", false, 0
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
		if action == remove {
			for _, column := range r.decoder.others {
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
	onlyKeys := len(r.decoder.others) == 0
	switch {
	case err != nil, matched, action == remove, onlyKeys:
		return err
	case v.kind == object:
		return r.noDeclaredField(v)
	case r.hasSchema && len(r.decoder.others) == 1:
		r.columns.found[r.decoder.others[0]] = row
		return nil
	default:
		return fmt.Errorf("the record is %s, not an object with fields: write one object a record, or set VALUE_FORMAT = 'RAW'", r.show(v))
	}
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
