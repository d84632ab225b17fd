package plan

import (
	"context"
	"fmt"

	"github.com/sluice-ml/sluice/function/data"
)

// lateDays is how long sluice.late_records keeps a row.
const lateDays = 30

// A lateLog writes one statement's rows of sluice.late_records.
type lateLog struct {
	name    string
	insert  *statement
	columns []column
}

// A lateRow is a row that came after its watermark had passed.
type lateRow struct {
	row           int
	at, watermark int64
}

func (b *builder) lateLog(ctx context.Context) (_ *lateLog, err error) {
	l := &lateLog{name: b.name}
	var inputs []*slot
	for _, field := range []struct {
		name string
		kind data.Kind
	}{
		{"statement", data.Varchar},
		{"topic", data.Varchar},
		{"partition", data.Int},
		{"offset", data.BigInt},
		{"message_id", data.Varchar},
		{"event_time", data.Timestamp},
		{"watermark", data.Timestamp},
	} {
		s := b.newSlot(data.Type{Kind: field.kind}, nil)
		l.columns, inputs = append(l.columns, slotColumn(field.name, s)), append(inputs, s)
	}
	l.insert, err = b.describe(ctx, fmt.Sprintf(`
		WITH expired AS (DELETE FROM sluice.late_records WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM sluice.late_records WHERE pipeline = %[1]s AND recorded_at < now() - interval '%[2]d days'
			ORDER BY recorded_at LIMIT 1000 + 2 * %[3]s)))
		INSERT INTO sluice.late_records (pipeline, fixture, %[4]s) SELECT %[1]s, %[5]s, %[6]s FROM %[7]s`,
		literal(b.tx.Pipeline), lateDays, paramLastRow, quoteNames(columnNames(l.columns)), paramFixture,
		joinEach(inputs, ", ", func(_ int, s *slot) string { return s.name() }), inputRows(inputs)), inputs)
	return l, err
}

// write logs each record once, however many rows it gave.
func (l *lateLog) write(ctx context.Context, r *run, in *rows, late []lateRow) error {
	if len(late) == 0 {
		return nil
	}
	out := newRows(in.batch, nil)
	c := make([]*data.Column, len(l.columns))
	for i, field := range l.columns {
		c[i] = data.NewColumn(data.Field{Name: field.name, Type: field.typ}, len(late))
		out.columns[field.slot] = c[i]
	}
	statement, topic, partition, offset, id, at, watermark := c[0], c[1], c[2], c[3], c[4], c[5], c[6]
	for _, row := range late {
		origin := in.origin[row.row]
		if origin != noRecord && out.len() > 0 && out.origin[out.len()-1] == origin {
			continue
		}
		out.origin = append(out.origin, origin)
		statement.AppendString(l.name)
		at.AppendInt(row.at)
		watermark.AppendInt(row.watermark)
		if origin != noRecord {
			record := &in.batch.Records[origin]
			if topic.AppendString(record.Topic); record.ID != "" {
				id.AppendString(record.ID)
			} else {
				partition.AppendInt(int64(record.Partition))
				offset.AppendInt(record.Offset)
			}
		}
		for _, column := range c {
			if column.Len() < out.len() {
				column.AppendNull()
			}
		}
	}
	r.output(data.Output{Table: "sluice.late_records", Count: out.len(), Rows: out.frame(l.columns)})
	_, err := r.exec(ctx, request{statement: l.insert, rows: out})
	return err
}
