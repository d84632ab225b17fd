package decode

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-ml/sluice/function/data"
)

// completeKey finds in the record's key those columns of the PRIMARY KEY that its value lacks.
func (r *reader) completeKey(ctx context.Context, record *data.Record) error {
	found, keys := r.columns.found, r.decoder.keys
	missing := func(column int) bool { return r.at(found[column]).kind == null }
	if !slices.ContainsFunc(keys, missing) {
		return nil
	}
	if record.Key != nil {
		key, err := r.readKey(ctx, record)
		if err != nil {
			return fmt.Errorf("in the record's key: %w", err)
		}
		if r.at(key).kind != object && len(keys) == 1 {
			found[keys[0]] = key
		} else if _, err := r.keyColumns.find(&r.tree, r.at(key)); err != nil {
			return err
		} else {
			for i, column := range keys {
				if missing(column) {
					found[column] = r.keyColumns.found[i]
				}
			}
		}
	}
	if i := slices.IndexFunc(keys, missing); i >= 0 {
		return fmt.Errorf("field %s of the PRIMARY KEY is in neither the record's value nor its key (%s): "+
			"have the producer write it, or declare the key that the topic has", r.decoder.source.Key[i], quote(record.Key))
	}
	return nil
}

// readKey reads a key in whichever way Kafka's serializers write one, since a topic states no format for it.
func (r *reader) readKey(ctx context.Context, record *data.Record) (ref, error) {
	key := record.Key
	if len(key) > maxRecordBytes {
		return none, errTooLarge
	}
	var only data.Kind
	if len(r.decoder.keys) == 1 {
		only = r.keyColumns.targets[0].kind
	}
	bigEndian := (only == data.Int || only == data.BigInt) && (len(key) == 4 || len(key) == 8) &&
		slices.ContainsFunc(key, func(b byte) bool { return b < ' ' || b > '~' })

	// A binary key may begin like a framed one by chance.
	mayBeBinary := bigEndian || only == data.Bytes
	if f, ok := unframe(key, record.Headers, keySchemaHeader); ok && (r.decoder.registry != nil || !mayBeBinary) {
		if root, err := r.readFramed(ctx, f); err == nil || IsOutage(err) || !mayBeBinary {
			return root, err
		}
	}
	if !mayBeBinary && (only == 0 || bytes.HasPrefix(key, []byte("{")) || bytes.HasPrefix(key, []byte(`"`))) {
		if root, err := r.readJSON(key); err == nil || only == 0 {
			return root, err
		}
	}
	root := r.add(nil)
	switch v := r.at(root); {
	case bigEndian:
		v.kind, v.n = integer, signed(key)
	case only == data.Bytes:
		v.kind, v.bytes = binary, key
	default:
		v.kind, v.bytes = text, key
	}
	return root, nil
}
