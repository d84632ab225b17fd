package plan_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
)

// threshold is a model that calls a sum of 10 or more class 1, and refuses nulls.
type threshold struct{ calls, rows atomic.Int64 }

func (m *threshold) Predict(_ context.Context, inputs []*data.Column, probabilities bool) (model.Prediction, error) {
	m.calls.Add(1)
	m.rows.Add(int64(inputs[0].Len()))
	p := model.Prediction{Values: data.NewColumn(data.Field{Type: data.Type{Kind: data.Int}}, 0), Version: "v1"}
	shares := data.NewColumn(data.Field{Type: data.ArrayOf(data.Type{Kind: data.Double})}, 0)
	for row := range inputs[0].Len() {
		sum, null := 0.0, false
		for _, input := range inputs {
			sum, null = sum+input.Floats[row], null || input.Null[row]
		}
		if null {
			p.Refused = append(p.Refused, data.Refusal{Row: row, Reason: "an input is null"})
			p.Values.AppendNull()
			shares.AppendNull()
			continue
		}
		class := int64(cmp.Compare(sum, 9.5)+1) / 2
		p.Values.AppendInt(class)
		shares.Elem.AppendFloat(0.75 - float64(class)/2)
		shares.Elem.AppendFloat(0.25 + float64(class)/2)
		shares.EndRow()
	}
	if probabilities {
		p.Probabilities, p.Classes = shares, []string{"0", "1"}
	}
	return p, nil
}

func (*threshold) Check(context.Context, bool) error { return nil }
func (*threshold) Close() error                      { return nil }

// A rig is a pipeline on a database of its own.
type rig struct {
	t       testing.TB
	pool    *pgxpool.Pool
	model   *threshold
	store   *store.Store
	fn      *function.Function
	offsets map[data.Partition]int64
}

func newRig(t testing.TB, text string) *rig {
	t.Helper()
	pool, err := config.NewPool(t.Context(), testkit.Database(t))
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	r := &rig{t: t, pool: pool, model: &threshold{}, offsets: map[data.Partition]int64{}}
	if text != "" {
		testkit.Must(t, r.load(text))
	}
	return r
}

// load starts a pipeline file, as a new process would.
func (r *rig) load(text string) error {
	p, err := pipeline.Parse("p.sql", []byte(text), nil)
	if err != nil {
		return err
	}
	parts := function.Parts{Models: map[string]model.Model{}}
	for _, m := range p.Models {
		parts.Models[m.Name] = r.model
	}
	if r.pool != nil {
		parts.Store = store.New(r.pool, p, store.Options{Name: "test"})
	}
	r.store = parts.Store
	if r.fn, err = function.New(p, parts); err != nil || r.pool == nil {
		return err
	}
	_, err = r.store.Bind(r.t.Context(), r.fn.Plan())
	return err
}

// wipe empties the database, which is quicker than making another.
func (r *rig) wipe() {
	r.t.Helper()
	r.exec("DROP SCHEMA IF EXISTS sluice, public CASCADE; CREATE SCHEMA public")
	r.pool.Reset()
	clear(r.offsets)
}

func (r *rig) reset() {
	r.t.Helper()
	testkit.Must(r.t, r.store.Reset(r.t.Context(), r.fn.Plan().Reset))
	clear(r.offsets)
}

// records puts values at the next offsets of a partition.
func (r *rig) records(topic string, partition int32, values ...string) (records []data.Record) {
	p := data.Partition{Topic: topic, Index: partition}
	for _, value := range values {
		records = append(records, data.Record{Topic: topic, Partition: partition, Offset: r.offsets[p], Millis: 1700000000000, Value: []byte(value)})
		r.offsets[p]++
	}
	return records
}

func (r *rig) handle(event data.Event) data.Result {
	r.t.Helper()
	result, err := r.fn.Handle(r.t.Context(), event)
	testkit.Must(r.t, err)
	return result
}

// send handles values as one batch on partition 0.
func (r *rig) send(topic string, values ...string) data.Result {
	r.t.Helper()
	return r.handle(data.Event{Records: r.records(topic, 0, values...)})
}

func (r *rig) flush() {
	r.t.Helper()
	r.handle(data.Event{Flush: true})
}

func (r *rig) exec(sql string, args ...any) {
	r.t.Helper()
	_, err := r.pool.Exec(r.t.Context(), sql, args...)
	testkit.Must(r.t, err)
}

// query returns rows as PostgreSQL prints them: a|b; c|d.
func (r *rig) query(sql string) string {
	r.t.Helper()
	rows, _ := r.pool.Query(r.t.Context(), sql, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var fields []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte("null")
			}
			fields = append(fields, string(value))
		}
		return strings.Join(fields, "|"), nil
	})
	testkit.Must(r.t, err)
	return strings.Join(lines, "; ")
}

func (r *rig) expect(sql, want string) {
	r.t.Helper()
	if got := r.query(sql); got != want {
		r.t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

// expectSame compares two queries as bags of rows, and demands some.
func (r *rig) expectSame(got, want string) {
	r.t.Helper()
	r.expect(fmt.Sprintf("SELECT 'extra', * FROM ((%[1]s) EXCEPT ALL (%[2]s)) a UNION ALL SELECT 'missing', * FROM ((%[2]s) EXCEPT ALL (%[1]s)) b", got, want), "")
	r.expect("SELECT EXISTS ("+want+")", "t")
}

// expectState counts the rows of every table of state.
func (r *rig) expectState(rows int) {
	r.t.Helper()
	tables := strings.Split(r.query("SELECT 'SELECT FROM ' || name FROM sluice.made_tables WHERE name LIKE 'sluice.%'"), "; ")
	r.expect("SELECT count(*) FROM ("+strings.Join(tables, " UNION ALL ")+") state", fmt.Sprint(rows))
}

// silence makes partitions seem to have been quiet, as ticks would over that time.
func (r *rig) silence(stream, partition string, minutes int) {
	r.t.Helper()
	r.exec("UPDATE sluice.clocks SET clock = jsonb_set(clock, ARRAY['partitions', $1, $2, 'quiet'], to_jsonb($3::bigint * 60000000), false)",
		stream, partition, minutes)
}

func expectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if !data.IsPermanent(err) {
		t.Errorf("want a permanent error with %q, got %v", parts, err)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in: %v", part, err)
		}
	}
}

// traced spells a result's rows of one table.
func traced(result data.Result, table string) string {
	var text []byte
	for _, output := range result.Outputs {
		for row := 0; output.Table == table && row < output.Count; row++ {
			text = output.Rows.AppendJSON(text, row)
		}
	}
	return string(text)
}

const events = "CREATE STREAM events (ts TIMESTAMP, k VARCHAR, v INT) WITH (KAFKA_TOPIC = 'events', TIMESTAMP = 'ts', PARTITIONS = 1);\n"

// at writes an event of 1 March 2024.
func at(clock, k string, v int) string {
	return fmt.Sprintf(`{"ts": "2024-03-01 %s:00", "k": %q, "v": %d}`, clock, k, v)
}
