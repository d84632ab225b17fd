package consume

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
)

// Style says how a record becomes a line. By default that is its value, unchanged.
type Style struct {
	// Decode, if set, returns a record's value as JSON, or nil if it has none.
	Decode func(context.Context, *data.Record) ([]byte, error)

	// Metadata makes each line a JSON object with the record's place, key and headers.
	Metadata bool

	// Note is told, once, that a value spans lines.
	Note func(string)
}

// Output writes a line a record, to one stream or to a file a topic.
type Output struct {
	style   Style
	shared  *bufio.Writer
	byTopic map[string]*bufio.Writer
	files   []*os.File
}

const bufferBytes = 256 << 10

// ToStream returns an output for all topics together.
func ToStream(w io.Writer, style Style) *Output {
	return &Output{style: style, shared: bufio.NewWriterSize(w, bufferBytes)}
}

// Existing says what to do about a file that already holds something.
type Existing int

// The choices about an existing file.
const (
	Refuse Existing = iota
	Append
	Overwrite
)

// ToFiles returns an output with a file for each topic in dir: TOPIC.txt, or
// TOPIC.jsonl if the style makes JSON.
func ToFiles(dir string, topics []string, existing Existing, style Style) (*Output, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	extension, flags := ".txt", os.O_WRONLY|os.O_CREATE|os.O_APPEND
	if style.Decode != nil || style.Metadata {
		extension = ".jsonl"
	}
	if existing == Overwrite {
		flags |= os.O_TRUNC
	}
	o := &Output{style: style, byTopic: map[string]*bufio.Writer{}}
	owners := map[string]string{}
	for _, topic := range topics {
		name := filepath.Join(dir, filepath.Base(path.Base(topic)+extension))
		if other, taken := owners[name]; taken {
			return nil, errors.Join(fmt.Errorf("%s and %s would share the file %s: consume them one at a time", other, topic, name), o.Close())
		}
		owners[name] = topic
		if info, err := os.Stat(name); err == nil && info.Size() > 0 && existing == Refuse {
			return nil, errors.Join(fmt.Errorf("%s already exists: add --overwrite, or choose another folder", name), o.Close())
		}
		file, err := os.OpenFile(name, flags, 0o666)
		if err != nil {
			return nil, errors.Join(err, o.Close())
		}
		o.files = append(o.files, file)
		o.byTopic[topic] = bufio.NewWriterSize(file, bufferBytes)
	}
	return o, nil
}

// write returns how many of the records have reached the operating system.
func (o *Output) write(ctx context.Context, records []data.Record) (written int, err error) {
	for ; written < len(records); written++ {
		record := &records[written]
		var line []byte
		if line, err = o.line(ctx, record); err != nil {
			break
		}
		w := o.shared
		if w == nil {
			w = o.byTopic[record.Topic]
		}
		_, _ = w.Write(line) // Flush reports an error
		_ = w.WriteByte('\n')
	}
	if err := o.flush(); err != nil {
		return 0, fmt.Errorf("write the output: %w", err)
	}
	return written, err
}

func (o *Output) flush() error {
	if o.shared != nil {
		return o.shared.Flush()
	}
	for _, w := range o.byTopic {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// sync makes the files durable, before a broker is told to forget their records.
func (o *Output) sync() error {
	for _, file := range o.files {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the files.
func (o *Output) Close() (err error) {
	for _, file := range o.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

func (o *Output) line(ctx context.Context, record *data.Record) ([]byte, error) {
	if o.style.Decode == nil && !o.style.Metadata {
		if o.style.Note != nil && bytes.IndexByte(record.Value, '\n') >= 0 {
			o.style.Note(place(record) + " holds a line break, so it takes several lines: --metadata or --decode give one line a record")
			o.style.Note = nil
		}
		return record.Value, nil
	}
	value := any(text(record.Value))
	if o.style.Decode != nil {
		decoded, err := o.style.Decode(ctx, record)
		if err != nil {
			return nil, fmt.Errorf("decode %s: %w", place(record), err)
		}
		if decoded == nil {
			decoded = []byte("null")
		}
		if !o.style.Metadata {
			return decoded, nil
		}
		value = json.RawMessage(decoded)
	}
	return withMetadata(record, value)
}

func place(record *data.Record) string {
	if record.ID != "" {
		return fmt.Sprintf("message %s of %s", record.ID, record.Topic)
	}
	return fmt.Sprintf("offset %d of %s-%d", record.Offset, record.Topic, record.Partition)
}

func withMetadata(record *data.Record, value any) ([]byte, error) {
	type header struct {
		Key   string `json:"key"`
		Value text   `json:"value"`
	}
	var line struct {
		Topic        string    `json:"topic,omitempty"`
		Partition    *int32    `json:"partition,omitempty"`
		Offset       *int64    `json:"offset,omitempty"`
		Subscription string    `json:"subscription,omitempty"`
		ID           string    `json:"id,omitempty"`
		Time         time.Time `json:"time,omitzero"`
		Key          text      `json:"key"`
		Headers      []header  `json:"headers,omitempty"`
		Value        any       `json:"value"`
	}
	line.Key, line.Value = record.Key, value
	if record.ID != "" {
		line.Subscription, line.ID = record.Topic, record.ID
	} else {
		line.Topic, line.Partition, line.Offset = record.Topic, &record.Partition, &record.Offset
	}
	if at := time.UnixMilli(record.Millis).UTC(); record.Millis > 0 && at.Year() <= 9999 { // JSON's times end there
		line.Time = at
	}
	for _, h := range record.Headers {
		line.Headers = append(line.Headers, header{h.Key, h.Value})
	}
	return json.Marshal(line)
}

// text is bytes in JSON: null, a string, or {"base64": …} if they are not UTF-8.
type text []byte

func (t text) MarshalJSON() ([]byte, error) {
	switch {
	case t == nil:
		return []byte("null"), nil
	case utf8.Valid(t):
		return json.Marshal(string(t))
	}
	return json.Marshal(map[string][]byte{"base64": t})
}
