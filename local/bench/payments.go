package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// A workload is the input of the continuous queries: payments, in plain JSON, at
// 1,000 a second of event time, each by a customer drawn evenly and up to 2 s out
// of order. As many labels come at the same pace, each for a payment of the last
// 66 s, so that some are too old to join. Nothing is later than the grace period.
// Each partition's last record is an hour ahead, which closes the last windows.
type workload struct {
	records, partitions int

	// The customers take turns, a tenth of the run at a time, if fewer are active.
	customers, active int
}

const (
	grace      = "5 SECONDS"
	firstEvent = 1_709_290_800_000 // 2024-03-01 11:00 UTC
	disorder   = 2_000             // milliseconds, as are records
	labelDelay = 66_000
)

// draw is a repeatable random number below n, for one field of record i.
func draw(i, field, n int) int {
	x := uint64(i*8+field+1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int((x ^ x>>31) % uint64(n))
}

// moment is the time that record i would have without disorder.
func moment(i int) time.Time { return time.UnixMilli(firstEvent + int64(i)).UTC() }

func (w workload) eventTime(i, field int) time.Time {
	if i >= w.records-w.partitions {
		return moment(i).Add(time.Hour)
	}
	return moment(i - draw(i, field, disorder))
}

func (w workload) payment(i int) (id int, customer string, amount int, at time.Time) {
	number := (10*i/w.records*w.active + draw(i, 0, w.active)) % w.customers
	return i, fmt.Sprint("customer-", number), 100 + draw(i, 1, 20_000), w.eventTime(i, 2)
}

func (w workload) label(i int) (payment int, fraud bool, at time.Time) {
	return i - draw(i, 3, min(i+1, labelDelay)), draw(i, 4, 50) == 0, w.eventTime(i, 5)
}

func (w workload) feed(stream string, value func(i int) []byte) feed {
	topic := fmt.Sprintf("%s-%d-%d-%d-%d", stream, w.records, w.partitions, w.customers, w.active)
	return feed{topic: topic, partitions: w.partitions, records: w.records, value: value}
}

func (w workload) payments() feed {
	return w.feed("payments", func(i int) []byte {
		id, customer, amount, at := w.payment(i)
		return fmt.Appendf(nil, `{"id":%d,"customer":"%s","amount":%d,"paid_at":%d}`, id, customer, amount, at.UnixMilli())
	})
}

func (w workload) labels() feed {
	return w.feed("labels", func(i int) []byte {
		payment, fraud, at := w.label(i)
		return fmt.Appendf(nil, `{"payment":%d,"fraud":%t,"labelled_at":%d}`, payment, fraud, at.UnixMilli())
	})
}

func (w workload) customerTable() string {
	return fmt.Sprintf(`CREATE TABLE customers (customer text PRIMARY KEY, segment text, credit int);
		INSERT INTO customers SELECT 'customer-' || n, 'segment-' || n %% 7, 1000 + n FROM generate_series(0, %d) n;
		ANALYZE customers;`, w.customers-1)
}

// load puts the streams in temporary tables, for a batch query to read.
func (w workload) load(ctx context.Context, conn *pgx.Conn, withLabels bool) error {
	_, err := conn.Exec(ctx, `SET work_mem = '256MB';
		CREATE TEMP TABLE payments (id bigint, customer text, amount int, paid_at timestamp);
		CREATE TEMP TABLE labels (payment bigint, fraud boolean, labelled_at timestamp)`)
	if err != nil {
		return err
	}
	row := func(values ...any) ([]any, error) { return values, nil }
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"payments"}, []string{"id", "customer", "amount", "paid_at"},
		pgx.CopyFromSlice(w.records, func(i int) ([]any, error) { return row(w.payment(i)) }))
	if err == nil && withLabels {
		_, err = conn.CopyFrom(ctx, pgx.Identifier{"labels"}, []string{"payment", "fraud", "labelled_at"},
			pgx.CopyFromSlice(w.records, func(i int) ([]any, error) { return row(w.label(i)) }))
	}
	return err
}

// wantSame checks that two queries give the same rows, each as often, and some.
func wantSame(ctx context.Context, conn *pgx.Conn, stored, wanted string) error {
	var rows, wrong int
	err := conn.QueryRow(ctx, `SELECT count(*), count(*) FILTER (WHERE excess <> 0) FROM (SELECT sum(side) AS excess FROM (
		SELECT stored::text AS line, 1 AS side FROM (`+stored+`) stored UNION ALL SELECT wanted::text, -1 FROM (`+wanted+`) wanted
		) both_sides GROUP BY line) lines`).Scan(&rows, &wrong)
	if err == nil && (wrong > 0 || rows == 0) {
		err = fmt.Errorf("%d of %d rows are missing, repeated or wrong", wrong, rows)
	}
	return err
}
