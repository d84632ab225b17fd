// Package draft writes a first pipeline file from sampled records and what a model says of itself.
package draft

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Choices are what a sample cannot always tell. A command embeds them to get the flags that messages name.
type Choices struct {
	Table           string   `placeholder:"NAME" help:"The table to write (default <stream>_prediction)."`
	Features        []string `placeholder:"FIELD" help:"The fields that the model takes, in the order of its training."`
	Returns         string   `placeholder:"TYPE" help:"What the model returns, such as INT, DOUBLE or VARCHAR, if it does not say."`
	Timestamp       string   `placeholder:"FIELD" help:"The field that holds the event's time."`
	TimestampFormat string   `placeholder:"PATTERN" help:"A Java date pattern, or a unit such as epoch_seconds."`
}

// Request is all that a draft is made from.
type Request struct {
	Choices

	Topics   []string
	PubSub   bool // the one topic is a subscription
	Records  []data.Record
	Registry *decode.Registry // may be nil

	ModelURI  string // as the file should spell it; "" for a pipeline without a model
	Signature model.Signature
}

// Draft is a pipeline file, and what its reader has to check.
type Draft struct {
	Text []byte

	// Doubts are also comments in the text.
	Doubts []string
}

// drafter holds a draft's decisions as they are made.
type drafter struct {
	Request

	format    pipeline.Format
	delimiter rune
	rows      int
	columns   []*column

	eventTime  *column
	timeFormat string
	mayBe      string // a TIMESTAMP_FORMAT that the sample neither shows nor rules out

	inputs []input
	doubts []string
}

func (d *drafter) doubt(format string, args ...any) {
	d.doubts = append(d.doubts, fmt.Sprintf(format, args...))
}

// Write drafts a pipeline, and tries it on the sample.
func Write(ctx context.Context, request Request) (Draft, error) {
	d := &drafter{Request: request}
	rows, err := d.readRows(ctx)
	if err != nil {
		return Draft{}, err
	}
	d.rows, d.columns = len(rows), d.inferColumns(rows)
	if err := d.findTimes(ctx); err != nil {
		return Draft{}, err
	}
	if err := d.bindModel(); err != nil {
		return Draft{}, err
	}
	if err := d.dropUnknown(); err != nil {
		return Draft{}, err
	}
	if err := d.try(ctx); err != nil {
		return Draft{}, err
	}
	return Draft{Text: d.render(), Doubts: d.doubts}, nil
}

// try parses the draft and decodes the sample with it.
func (d *drafter) try(ctx context.Context) error {
	p, err := pipeline.Parse("the draft", d.render(), func(string) (string, bool) { return "set", true })
	if err != nil {
		return err
	}
	_, refused, err := decodeAll(ctx, p.Sources[0], d.Registry, d.Records)
	switch {
	case err != nil:
		return err
	case len(refused) == len(d.Records):
		return fmt.Errorf("no sampled record fits the draft: %s", refused[0].Reason)
	case len(refused) > 0:
		d.doubt("%d of the %d sampled records would be dead letters. The first: %s.", len(refused), len(d.Records), refused[0].Reason)
	}
	return nil
}

func decodeAll(ctx context.Context, source *pipeline.Source, registry *decode.Registry, records []data.Record) (*data.Frame, []data.DeadLetter, error) {
	decoder, err := decode.New(source, registry)
	if err != nil {
		return nil, nil, err
	}
	event := data.Event{Records: make([]data.Record, len(records))}
	for i, record := range records {
		event.Records[i] = data.Record{Topic: source.Topics[0], Offset: int64(i), Value: record.Value, Headers: record.Headers}
	}
	batch := data.NewBatch(event, time.Now())
	frame, err := decoder.Decode(ctx, batch)
	return frame, batch.Result().DeadLetters, err
}
