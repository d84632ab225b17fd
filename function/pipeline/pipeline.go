// Package pipeline reads the pipeline file.
package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// Pipeline is a parsed pipeline file.
type Pipeline struct {
	Sources []*Source
	Models  []*Model
	DDL     []Statement // the plain statements, in order
	Queries []*Query    // the continuous statements, in order

	// Statements holds every statement of the file, in order.
	Statements []Statement

	// Tables names the tables that the pipeline writes: those of its queries in
	// order, then those kept from topics.
	Tables []string
}

// Source returns the source of that name, or nil.
func (p *Pipeline) Source(name string) *Source {
	if i := slices.IndexFunc(p.Sources, func(s *Source) bool { return s.Name == name }); i >= 0 {
		return p.Sources[i]
	}
	return nil
}

// Model returns the model of that name, or nil.
func (p *Pipeline) Model(name string) *Model {
	if i := slices.IndexFunc(p.Models, func(m *Model) bool { return m.Name == name }); i >= 0 {
		return p.Models[i]
	}
	return nil
}

// Position is a place in the pipeline file.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Errorf reports a mistake at this place. The message should end with a remedy.
func (p Position) Errorf(format string, args ...any) error {
	return data.Permanentf("%s: %w", p, fmt.Errorf(format, args...))
}

// Statement is one statement of a file. A plain one goes to PostgreSQL as it stands.
type Statement struct {
	Pos    Position
	SQL    string // as written, without its semicolon and with no variable expanded
	Tokens []Token

	Kind  Kind
	Name  string   // what it defines or inserts into; "" if neither
	Reads []string // the streams, tables and models that its query names

	// Canonical is the same for statements that differ only in comments,
	// spacing and the case of keywords.
	Canonical string
}

// Format is how a source's values are written.
type Format string

// The values of VALUE_FORMAT.
const (
	JSON      Format = "JSON"
	Avro      Format = "AVRO"
	Protobuf  Format = "PROTOBUF"
	Delimited Format = "DELIMITED"
	Raw       Format = "RAW"
)

// Source is a stream, or a table kept by key, that is read from topics.
type Source struct {
	Pos     Position
	Name    string
	Columns []data.Field

	// Key names a table's PRIMARY KEY columns. A stream has none.
	Key []string

	Topics     []string // KAFKA_TOPIC, or the one PUBSUB_SUBSCRIPTION
	PubSub     bool
	Partitions int // PARTITIONS; 0 if not given

	// DedupAttribute or DedupColumn replaces the message id of Pub/Sub as what
	// tells a repeat (DEDUP_ATTRIBUTE, DEDUP_COLUMN).
	DedupAttribute, DedupColumn string

	Format    Format
	Delimiter rune // VALUE_DELIMITER; a comma by default

	Timestamp string // TIMESTAMP, the event-time column; "" for the record's time

	// TimestampFormat is TIMESTAMP_FORMAT as written: a Java date pattern, or a
	// unit such as 'epoch_seconds'. The decoder checks it.
	TimestampFormat string

	// IdleTimeout is IDLE_TIMEOUT: how long a silent partition holds windows open.
	IdleTimeout time.Duration

	// MaxDisorder is MAX_DISORDER: how far Pub/Sub may reorder messages. It is
	// added to every grace period.
	MaxDisorder time.Duration
}

// The defaults of event time.
const (
	DefaultGrace       = time.Minute
	DefaultIdleTimeout = 2 * time.Minute
	DefaultMaxDisorder = time.Minute
)

// The columns that every stream has beside its own.
const (
	RowTime      = "rowtime"
	RowKey       = "rowkey"
	RowTopic     = "rowtopic"
	RowPartition = "rowpartition"
	RowOffset    = "rowoffset"
)

// RowColumns lists the columns that every stream has beside its own.
func RowColumns() []data.Field {
	return []data.Field{
		{Name: RowTime, Type: data.Type{Kind: data.Timestamp}},
		{Name: RowKey, Type: data.Type{Kind: data.Varchar}},
		{Name: RowTopic, Type: data.Type{Kind: data.Varchar}},
		{Name: RowPartition, Type: data.Type{Kind: data.Int}},
		{Name: RowOffset, Type: data.Type{Kind: data.BigInt}},
	}
}

// ReservedPrefix begins the names of the columns that sluice adds for itself.
const ReservedPrefix = "sluice_"

// DeletedColumn is the BOOLEAN that follows the declared columns in the frame
// of a source with a key. Where it is true, only the key's columns are set.
const DeletedColumn = "sluice_deleted"

// Model is a CREATE MODEL statement.
type Model struct {
	Pos     Position
	Name    string
	Inputs  []data.Field
	Returns data.Type
	URI     string // as written, with variables expanded

	// Options holds the rest of WITH by upper-case name, for the model package to check.
	Options map[string]Option
}

// Option is a value in a WITH clause.
type Option struct {
	Pos   Position
	Value string
}
