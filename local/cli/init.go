package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/local/draft"
	"github.com/sluice-ml/sluice/local/recordfile"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

type initCmd struct {
	Topics       []string `name:"topic" short:"t" xor:"source" placeholder:"NAME" help:"The Kafka topics that the pipeline reads."`
	Subscription string   `short:"s" xor:"source" placeholder:"NAME" help:"The Pub/Sub subscription that it reads. Needs --sample."`
	Sample       string   `placeholder:"FILE" help:"Learn from this file and ask no broker: CSV, JSON, JSON Lines, text or an event. - is standard input."`
	Model        string   `short:"m" placeholder:"FILE|URL" help:"An ONNX file or a model server. Without one, the pipeline stores the records as they are."`

	Pipeline string `short:"f" env:"SLUICE_PIPELINE" default:"pipeline.sql" placeholder:"FILE" help:"The file to write (default ${default}), or - for standard output."`
	Force    bool   `help:"Replace that file if it is there."`

	Choices  draft.Choices      `embed:""`
	Registry string             `name:"schema-registry" env:"SLUICE_SCHEMA_REGISTRY" placeholder:"URL" help:"The Schema Registry, for Avro and Protobuf."`
	File     recordfile.Options `embed:"" group:"The sample file"`
	Kafka    kafka.Settings     `embed:""`
}

func (c *initCmd) BeforeReset(parsed *kong.Context) error { return hideGroupFlags(parsed) }

func (c *initCmd) Run(ctx context.Context, term *terminal) error {
	request, err := c.request(ctx, term)
	if err != nil {
		return err
	}
	drafted, err := draft.Write(ctx, request)
	if err != nil {
		return err
	}
	if c.Pipeline == "-" {
		_, err = term.Out.Write(drafted.Text)
	} else {
		err = c.save(drafted.Text)
	}
	if err != nil {
		return err
	}
	for _, doubt := range drafted.Doubts {
		fmt.Fprintf(term.Err, "Check: %s\n", doubt)
	}
	if c.Pipeline != "-" {
		fmt.Fprintf(term.Err, "Wrote %s from %d records. Next: sluice check -f %[1]s, then sluice run -f %[1]s\n", c.Pipeline, len(request.Records))
	}
	return nil
}

func (c *initCmd) request(ctx context.Context, term *terminal) (r draft.Request, err error) {
	r = draft.Request{Choices: c.Choices, Topics: c.Topics}
	if c.Subscription != "" {
		r.Topics, r.PubSub = []string{c.Subscription}, true
	}
	if c.Registry != "" {
		if r.Registry, err = decode.NewRegistry(c.Registry); err != nil {
			return r, err
		}
	}
	if c.Model != "" {
		if r.Signature, err = model.Inspect(ctx, c.Model, model.Options{}); err != nil {
			return r, err
		}
		r.ModelURI = c.modelURI()
	}
	switch {
	case c.Sample != "":
		r.Records, err = c.readSample(term)
	case len(c.Topics) > 0:
		r.Records, err = draft.SampleTopics(ctx, c.Kafka, c.Topics)
	default:
		err = errors.New("name the records to learn from: a Kafka topic with --topic, or a file with --sample")
	}
	if err == nil && r.Topics == nil && len(r.Records) > 0 {
		file := filepath.Base(c.Sample)
		r.Topics = []string{cmp.Or(r.Records[0].Topic, draft.NameFrom(strings.TrimSuffix(file, filepath.Ext(file)), "records"))}
	}
	return r, err
}

func (c *initCmd) readSample(term *terminal) ([]data.Record, error) {
	var file *recordfile.Reader
	var err error
	if c.Sample == "-" {
		file, err = recordfile.NewReader(term.In, "standard input", c.File)
	} else {
		file, err = recordfile.Open(c.Sample, c.File)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records, err := draft.SampleFile(file)
	for _, note := range file.Notes() {
		fmt.Fprintln(term.Err, note)
	}
	return records, err
}

// modelURI spells a relative path from the pipeline file's folder, where sluice will look for it.
func (c *initCmd) modelURI() string {
	if strings.Contains(c.Model, "://") || filepath.IsAbs(c.Model) {
		return c.Model
	}
	// Abs fails only without a working directory, and the model has just been read from there.
	file, _ := filepath.Abs(c.Model)
	folder, _ := filepath.Abs(filepath.Dir(c.Pipeline))
	relative, err := filepath.Rel(folder, file)
	if err != nil {
		return file
	}
	return relative
}

func (c *initCmd) save(text []byte) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if c.Force {
		flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(c.Pipeline, flags, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is already there: replace it with --force, or name another file with -f", c.Pipeline)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
