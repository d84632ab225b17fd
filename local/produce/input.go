package produce

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/recordfile"
)

// Labels say where a message's key and headers come from. A command embeds them.
type Labels struct {
	Key          string   `short:"k" xor:"key" placeholder:"TEXT" help:"The key of every record; on Pub/Sub, the ordering key."`
	KeyField     string   `xor:"key" placeholder:"FIELD" help:"Take the key from this JSON field (a.b if nested) or CSV column."`
	KeySeparator string   `xor:"key" placeholder:"TEXT" help:"Each line is a key, this text, and the value."`
	Headers      []string `name:"header" short:"H" sep:"none" placeholder:"NAME=TEXT" help:"A header for every record; on Pub/Sub, an attribute."`
	HeaderFields []string `name:"header-field" placeholder:"FIELD" help:"Copy this field to a header of the same name."`
}

const (
	// keepBytes is the size of the largest input that is read only once.
	keepBytes = 64 << 20

	messageOverhead = 96 // a kept Message, in bytes
)

// Input is a file or a stream of messages.
type Input struct {
	Path    string // "" or "-" for Stdin
	Stdin   io.Reader
	Options recordfile.Options
	Labels  Labels
	Note    func(string) // told what the reader left out or assumed

	// MaxBytes is the size of the largest key and value, and Remedy what to do about more.
	MaxBytes int
	Remedy   string

	headers []data.Header
	open    func() (*recordfile.Reader, error)
	kept    []Message // every message, if they fit
	count   int64
}

// Prepare reads a file through, so that a mistake anywhere in it stops the
// command before anything is sent. A stream is sent as it comes, unless it is
// to be repeated. It returns the number of records, or 0 if that is unknown.
func (in *Input) Prepare(ctx context.Context, pace Pace) (int64, error) {
	for _, header := range in.Labels.Headers {
		name, value, found := strings.Cut(header, "=")
		if !found || name == "" {
			return 0, fmt.Errorf("--header %q: write NAME=TEXT", header)
		}
		in.headers = append(in.headers, data.Header{Key: name, Value: []byte(value)})
	}
	if in.Labels.KeySeparator != "" {
		in.Options.Format = recordfile.Lines
	}
	rereadable, err := in.locate(ctx)
	if err != nil || !rereadable && pace.Repeat == 1 {
		return 0, err
	}
	kept, size := []Message{}, 0
	err = in.each(func(m *Message) error {
		in.count++
		if size += messageOverhead + len(m.Key) + len(m.Value); size <= keepBytes {
			kept = append(kept, Message{Key: bytes.Clone(m.Key), Value: bytes.Clone(m.Value), Headers: m.Headers, Line: m.Line})
		} else if kept = nil; !rereadable {
			return fmt.Errorf("--repeat keeps a stream in memory, up to %d MiB: save it to a file first", keepBytes>>20)
		}
		return ctx.Err()
	})
	in.kept, in.Note = kept, nil
	return in.count, err
}

func (in *Input) name() string {
	if in.Path == "" || in.Path == "-" {
		return "stdin"
	}
	return in.Path
}

func (in *Input) locate(ctx context.Context) (rereadable bool, err error) {
	stream := io.NopCloser(in.Stdin)
	if in.Path != "" && in.Path != "-" {
		info, err := os.Stat(in.Path)
		if err != nil {
			return false, err
		}
		if info.Mode().IsRegular() {
			in.open = func() (*recordfile.Reader, error) { return recordfile.Open(in.Path, in.Options) }
			return true, nil
		}
		if stream, err = os.Open(in.Path); err != nil {
			return false, err
		}
	}
	// The pipe lets an interrupt end a read that waits for more.
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { to.CloseWithError(ctx.Err()) })
	go func() {
		defer stream.Close()
		_, err := io.Copy(to, stream)
		to.CloseWithError(err)
	}()
	in.open = func() (*recordfile.Reader, error) { return recordfile.NewReader(from, in.name(), in.Options) }
	return false, nil
}

// each goes through the messages once.
func (in *Input) each(use func(*Message) error) error {
	if in.kept != nil {
		for i := range in.kept {
			if err := use(&in.kept[i]); err != nil {
				return err
			}
		}
		return nil
	}
	reader, err := in.open()
	if err != nil {
		return err
	}
	defer reader.Close()
	if in.Note != nil {
		for _, note := range reader.Notes() {
			in.Note(in.name() + ": " + note)
		}
	}
	var m Message
	var key []byte
	if in.Labels.Key != "" {
		key = []byte(in.Labels.Key)
	}
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		m = Message{Key: key, Value: record.Value, Headers: in.headers, Line: record.Line}
		if err := in.label(&m); err != nil {
			return fmt.Errorf("%s:%d: %w", in.name(), record.Line, err)
		}
		if err := use(&m); err != nil {
			return err
		}
	}
}

func (in *Input) label(m *Message) (err error) {
	if separator := in.Labels.KeySeparator; separator != "" {
		var found bool
		if m.Key, m.Value, found = bytes.Cut(m.Value, []byte(separator)); !found {
			return fmt.Errorf("the line has no %q between a key and a value: add one, or drop --key-separator", separator)
		}
	}
	if in.Labels.KeyField != "" {
		if m.Key, err = field(m.Value, in.Labels.KeyField); err != nil {
			return err
		}
	}
	for _, name := range in.Labels.HeaderFields {
		value, err := field(m.Value, name)
		if err != nil {
			return err
		}
		m.Headers = append(slices.Clip(m.Headers), data.Header{Key: name, Value: value})
	}
	if size := len(m.Key) + len(m.Value); size > in.MaxBytes {
		return fmt.Errorf("the record has %d bytes, and the limit is %d: %s", size, in.MaxBytes, in.Remedy)
	}
	return nil
}

// field returns a field of a JSON object: a string's text, or other JSON as written.
func field(object []byte, path string) ([]byte, error) {
	value := json.RawMessage(object)
	for rest := path; rest != ""; {
		var fields map[string]json.RawMessage
		if json.Unmarshal(value, &fields) != nil {
			return nil, fmt.Errorf("cannot take %q from a record that is not a JSON object: check the field, or give --format csv for CSV", path)
		}
		name := rest
		if _, whole := fields[name]; whole { // a column's name may hold a dot
			rest = ""
		} else {
			name, rest, _ = strings.Cut(rest, ".")
		}
		if value = fields[name]; value == nil || string(value) == "null" {
			return nil, fmt.Errorf("the record has no value for %q: give it one, or name another field", path)
		}
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []byte(text), nil
	}
	return value, nil
}
