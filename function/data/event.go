// Package data holds what passes between the stages of the function: events
// on the way in, columns in the middle and results on the way out.
package data

import (
	"context"
	"fmt"
)

// Event is one delivery from a runtime. Its records may repeat earlier
// deliveries and need not be sorted. An event without records only lets time
// pass, so that windows close on a quiet stream.
type Event struct {
	Records []Record

	// Spans state the offsets that the event covers. A partition that has
	// records and no span covers its first to its last offset.
	Spans []Span

	// InOrder says that the spans carry on from the stored progress. If one does
	// not, the database has lost commits or been reset, and the event fails.
	InOrder bool

	// Partitions holds each topic's partition count, if the runtime knows it.
	Partitions map[string]int

	// Behind lists this worker's partitions that have records yet to come, and so
	// are not idle.
	Behind []Partition

	// Fixture keeps the event's progress apart from the live pipeline's.
	Fixture bool

	// Flush closes every open window, as at the end of a stream.
	Flush bool

	// Trace asks for the written rows in Result.Outputs.
	Trace bool

	// After, if set, is awaited between predict and insert. It lets a runtime
	// decode one event while the one before is being stored, and keep their order.
	After func(context.Context) error
}

// Record is one message. Nothing reads its bytes once Handle has returned,
// except through the Result.
type Record struct {
	Topic     string // a Kafka topic or a Pub/Sub subscription
	Partition int32
	Offset    int64
	Millis    int64 // the record's time since the epoch; 0 if unknown
	Key       []byte
	Value     []byte // nil is a tombstone
	Headers   []Header

	// ID is set by a source without offsets, and then tells a repeat.
	ID string

	// Replay is the dead letter that this record retries. It is claimed in
	// place of an offset or an ID.
	Replay int64
}

// OldestMillis returns the earliest time that any of the records has, or 0.
func OldestMillis(records []Record) (oldest int64) {
	for i := range records {
		if millis := records[i].Millis; millis > 0 && (oldest == 0 || millis < oldest) {
			oldest = millis
		}
	}
	return oldest
}

// Header is a Kafka header or a Pub/Sub attribute.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Lambda's schema registry integration describes a value beside the record.
// These headers carry that to the decoder, and through a dead letter's replay.
const (
	HeaderDataFormat = "sluice.value.dataFormat"
	HeaderSchemaID   = "sluice.value.schemaId"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// Span says that an event holds every record of a partition in [From, To).
type Span struct {
	Partition
	TopicID  string // changes when the topic is made again; "" if unknown
	From, To int64
}
