package decode

import (
	"context"
	"errors"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Registry is a Confluent-compatible schema registry.
type Registry struct{}

// NewRegistry returns the registry at a URL, which may hold credentials.
func NewRegistry(string) (*Registry, error) {
	return nil, errors.New("schema registries are not supported yet")
}

type (
	schemaID struct{}
	lookup   struct{}
)

const keySchemaHeader = "__key_schema_id"

func framed([]byte, []data.Header, string) (schemaID, []byte, bool) { return schemaID{}, nil, false }

func (r *reader) readRegistered(context.Context, schemaID, []byte) (ref, error) { return none, nil }

func (d *Decoder) checkFormat() error {
	if format := d.source.Format; format != pipeline.JSON && format != "" {
		return d.source.Pos.Errorf("VALUE_FORMAT %s is not supported yet", format)
	}
	return nil
}

func (r *reader) readValue(_ context.Context, record *data.Record) (ref, error) {
	return r.readJSON(record.Value)
}
