package decode_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/decode"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/stack/registry"
)

// subject is a decoder under test.
type subject struct {
	testing.TB
	*decode.Decoder
	source *pipeline.Source
}

// parse returns the first source of a pipeline file.
func parse(t testing.TB, file string) *pipeline.Source {
	t.Helper()
	p, err := pipeline.Parse("test.sql", []byte(file), func(string) (string, bool) { return "", false })
	if err != nil {
		t.Fatal(err)
	}
	return p.Sources[0]
}

// declare returns a stream of those columns, or a table if they have a PRIMARY KEY.
func declare(t testing.TB, columns string, options ...string) *pipeline.Source {
	t.Helper()
	with := strings.Join(append(options, "KAFKA_TOPIC = 'topic'"), ", ")
	if strings.Contains(columns, "PRIMARY KEY") {
		return parse(t, "CREATE TABLE s ("+columns+") WITH ("+with+");")
	}
	return parse(t, "CREATE STREAM s ("+columns+") WITH ("+with+"); INSERT INTO t SELECT * FROM s;")
}

// open returns a source's decoder. The server may be nil.
func open(t testing.TB, source *pipeline.Source, server *registry.Server) subject {
	t.Helper()
	d, err := decode.New(source, clientOf(t, server))
	if err != nil {
		t.Fatal(err)
	}
	return subject{t, d, source}
}

func clientOf(t testing.TB, server *registry.Server) *decode.Registry {
	t.Helper()
	if server == nil {
		return nil
	}
	client, err := decode.NewRegistry(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func stream(t testing.TB, columns string, options ...string) subject {
	t.Helper()
	return open(t, declare(t, columns, options...), nil)
}

func startRegistry(t testing.TB) *registry.Server {
	t.Helper()
	server := registry.Start()
	t.Cleanup(server.Close)
	return server
}

func (s subject) batch(records ...data.Record) *data.Batch {
	for i := range records {
		records[i].Topic, records[i].Offset = s.source.Topics[0], int64(i)
	}
	return data.NewBatch(data.Event{Records: records}, time.Now())
}

const (
	skipped = "skipped"
	dead    = "dead: "
)

// outcomes decodes one batch. Each record gives its row as JSON, skipped, or dead and the reason.
func (s subject) outcomes(records ...data.Record) []string {
	s.Helper()
	batch := s.batch(records...)
	frame, err := s.Decode(s.Context(), batch)
	if err != nil {
		s.Fatal(err)
	}
	outcomes := make([]string, len(records))
	for i := range outcomes {
		outcomes[i] = skipped
	}
	for _, column := range frame.Columns {
		if column.Len() != frame.Len() {
			s.Fatalf("column %s has %d rows of %d", column.Name, column.Len(), frame.Len())
		}
	}
	for row, record := range frame.Origin {
		written := frame.AppendJSON(nil, row)
		if !json.Valid(written) || !utf8.Valid(written) {
			s.Fatalf("the row %q is not JSON", written)
		}
		outcomes[record] = string(written)
	}
	for _, letter := range batch.Result().DeadLetters {
		if reason := letter.Reason; !utf8.ValidString(reason) || strings.ContainsRune(reason, 0) || len(reason) > 4096 {
			s.Fatalf("PostgreSQL could not store the reason %q", reason)
		}
		outcomes[letter.Offset] = dead + letter.Reason
	}
	return outcomes
}

// check compares an outcome. A wanted dead letter gives a part of its reason.
func check(t testing.TB, about any, got, want string) {
	t.Helper()
	part, wantDead := strings.CutPrefix(want, dead)
	if got != want && (!wantDead || !strings.HasPrefix(got, dead) || !strings.Contains(got, part)) {
		t.Errorf("%.200q:\n got %s\nwant %s", about, got, want)
	}
}

// expect decodes pairs of a value and its wanted outcome. They share a batch,
// and come twice, so that no record may depend on another or on a cache.
func (s subject) expect(pairs ...string) {
	s.Helper()
	var records []data.Record
	for i := 0; i < 2*len(pairs); i += 2 {
		records = append(records, data.Record{Value: []byte(pairs[i%len(pairs)])})
	}
	for i, got := range s.outcomes(records...) {
		check(s, records[i].Value, got, pairs[(2*i+1)%len(pairs)])
	}
}

func (s subject) expectRecord(record data.Record, want string) {
	s.Helper()
	check(s, append(append(record.Key[:len(record.Key):len(record.Key)], ' '), record.Value...), s.outcomes(record)[0], want)
}

// expectValues is expect for a stream of one column, v, and values of it.
func (s subject) expectValues(pairs ...string) {
	s.Helper()
	for i := range pairs {
		if !strings.HasPrefix(pairs[i], dead) {
			pairs[i] = `{"v":` + pairs[i] + `}`
		}
	}
	s.expect(pairs...)
}

func toJSON(t testing.TB, v any) string {
	t.Helper()
	written, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(written)
}
