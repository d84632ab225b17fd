package draft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/recordfile"
	"github.com/sluice-ml/sluice/runtime/kafka"
	"github.com/sluice-ml/sluice/runtime/lambda/msk"
	"github.com/sluice-ml/sluice/runtime/pubsub/push"
)

// A sample ends at whichever of these comes first.
const (
	sampleRecords = 1000
	sampleBytes   = 8 << 20
)

var errEnough = errors.New("the sample is full")

type sample struct {
	records []data.Record
	size    int
}

// add copies records, since their readers use the memory again.
func (s *sample) add(records []data.Record) error {
	for _, record := range records {
		if record.Value == nil {
			continue
		}
		kept := data.Record{Topic: record.Topic, Value: bytes.Clone(record.Value)}
		for _, header := range record.Headers {
			kept.Headers = append(kept.Headers, data.Header{Key: header.Key, Value: bytes.Clone(header.Value)})
		}
		s.records, s.size = append(s.records, kept), s.size+len(kept.Value)
		if len(s.records) == sampleRecords || s.size >= sampleBytes {
			return errEnough
		}
	}
	return nil
}

// SampleTopics reads the topics' first records. It joins no group and commits nothing.
func SampleTopics(ctx context.Context, settings kafka.Settings, topics []string) ([]data.Record, error) {
	var s sample
	if err := kafka.Tail(ctx, settings, topics, kafka.TailOptions{ToEnd: true}, s.add); err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return s.records, nil
}

// SampleFile reads a file's first records as `sluice produce` would send them. An event stands for the records in it.
func SampleFile(file *recordfile.Reader) ([]data.Record, error) {
	var s sample
	for {
		next, err := file.Next()
		if err == nil {
			err = s.addFromFile(next)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, errEnough) {
			return s.records, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (s *sample) addFromFile(next recordfile.Record) (err error) {
	records := []data.Record{{Value: next.Value}}
	switch {
	case msk.Is(next.Value):
		records, err = new(msk.Reader).Read(next.Value)
	case push.Is(next.Value):
		var message push.Message
		message, err = push.Parse(next.Value)
		records[0] = message.Record("", "")
	}
	if err != nil {
		return fmt.Errorf("the event on line %d of the sample: %w", next.Line, err)
	}
	return s.add(records)
}
