package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// A query fills the table result. It is written for sluice, for Spark, and as
// the batch query that both must agree with.
type query struct {
	name                 string
	columns              string // of result
	sluice, spark, batch string

	grouped bool // sluice makes the table, and a row replaces that of its window and customer
	final   bool // a window is written once, when it closes
	labels  bool // it reads the labels too
}

const (
	totals        = "count(*) AS payments, sum(amount) AS total, max(amount) AS largest"
	windowColumns = "window_start, window_end, customer, payments, total, largest"
)

// windowed totals each customer's payments in windows. The batch query lists each payment with its windows.
func windowed(name, sluiceWindow, emit, sparkWindow, placed string) query {
	bounds, _, _ := strings.Cut(sparkWindow, "(") // Spark names the column after the function
	return query{
		name: name, columns: windowColumns, grouped: true, final: emit == "FINAL",
		sluice: "CREATE TABLE result AS SELECT WINDOWSTART AS window_start, WINDOWEND AS window_end, customer, " + totals +
			" FROM payments WINDOW " + sluiceWindow + " GROUP BY customer EMIT " + emit,
		spark: "SELECT " + bounds + ".start AS window_start, " + bounds + ".end AS window_end, customer, " + totals +
			" FROM payments GROUP BY " + sparkWindow + ", customer",
		batch: "SELECT window_start, window_end, customer, " + totals + " FROM (" + placed + ") placed GROUP BY 1, 2, 3",
	}
}

func tumbling() query {
	return windowed("Tumbling windows of 1 minute", "TUMBLING (SIZE 1 MINUTE, GRACE PERIOD "+grace+")", "CHANGES", "window(paid_at, '1 minute')",
		"SELECT *, window_start + '1 minute' AS window_end FROM payments, date_trunc('minute', paid_at) window_start")
}

func hopping() query {
	return windowed("Hopping windows of 5 minutes, each minute", "HOPPING (SIZE 5 MINUTES, ADVANCE BY 1 MINUTE, GRACE PERIOD "+grace+")", "CHANGES",
		"window(paid_at, '5 minutes', '1 minute')", `SELECT *, window_start + '5 minutes' AS window_end FROM payments, generate_series(0, 4) hop,
			LATERAL (SELECT date_trunc('minute', paid_at) - hop * interval '1 minute' AS window_start) hopped`)
}

// sessions are written when they close, since Spark cannot update them. Those of
// the last records, which are an hour ahead, never do.
func sessions() query {
	return windowed("Sessions with a gap of 3 seconds", "SESSION (3 SECONDS, GRACE PERIOD "+grace+")", "FINAL", "session_window(paid_at, '3 seconds')", `
		SELECT *, min(paid_at) OVER whole AS window_start, max(paid_at) OVER whole + '3 seconds' AS window_end FROM (
			SELECT *, count(*) FILTER (WHERE pause > '3 seconds') OVER (PARTITION BY customer ORDER BY paid_at) AS session FROM (
				SELECT *, paid_at - lag(paid_at) OVER (PARTITION BY customer ORDER BY paid_at) AS pause FROM payments
				WHERE paid_at < (SELECT max(paid_at) - interval '30 minutes' FROM payments)) paused) numbered
		WINDOW whole AS (PARTITION BY customer, session)`)
}

// runningTotals has no window, so its state is never pruned.
func runningTotals() query {
	const sql = "SELECT customer, " + totals + " FROM payments GROUP BY customer"
	return query{name: "Totals without a window", columns: "customer, payments, total, largest", grouped: true, sluice: "CREATE TABLE result AS " + sql, batch: sql}
}

func tableJoin() query {
	const rest = "id, paid_at, amount, segment, credit FROM payments p JOIN customers c ON c.customer = p.customer"
	return query{
		name: "A stream joined to a table", columns: "id bigint, paid_at timestamp, amount int, segment text, credit int",
		sluice: "INSERT INTO result SELECT " + rest, spark: "SELECT /*+ BROADCAST(c) */ " + rest, batch: "SELECT " + rest,
	}
}

func streamJoin() query {
	const pairs = "SELECT id, paid_at, customer, amount, fraud FROM payments p JOIN labels l "
	const sql = pairs + "ON l.payment = p.id AND labelled_at >= paid_at AND labelled_at <= paid_at + INTERVAL '1' MINUTE"
	return query{
		name: "Two streams joined within 1 minute", columns: "id bigint, paid_at timestamp, customer text, amount int, fraud boolean", labels: true,
		sluice: "INSERT INTO result " + pairs + "WITHIN (0 SECONDS, 1 MINUTE) GRACE PERIOD " + grace + " ON l.payment = p.id", spark: sql, batch: sql,
	}
}

// enter returns the part of an entry that both engines share.
func (q query) enter(w workload) entry {
	j := entry{job: job{feed: w.payments(), schema: w.customerTable()}}
	if q.labels {
		j.feed, j.others = w.labels(), []feed{w.payments()}
	}
	stored := "SELECT " + q.columns + " FROM result"
	if !q.grouped {
		j.schema, stored = j.schema+"CREATE TABLE result ("+q.columns+");", "TABLE result"
	}
	if q.final { // only the last records can close a session that began this late
		j.finished = fmt.Sprintf("SELECT coalesce(max(window_start) > '%s', false) FROM result", moment(w.records-2*disorder).Format(time.DateTime))
	}
	j.check = func(ctx context.Context, t *trial) error {
		if err := w.load(ctx, t.conn, q.labels); err != nil {
			return err
		}
		return wantSame(ctx, t.conn, stored, q.batch)
	}
	return j
}

// topics names a run's topics as variables, given the topic of its job's feed.
func (q query) topics(prefix string, w workload, fed string) []string {
	if q.labels {
		return []string{prefix + "PAYMENTS=" + w.payments().topic, prefix + "LABELS=" + fed}
	}
	return []string{prefix + "PAYMENTS=" + fed}
}

// inSluice is followed by sluice's own count, which commits with the rows.
func (q query) inSluice(w workload) entry {
	j := q.enter(w)
	j.progress = "SELECT records_stored()"
	j.schema += `CREATE FUNCTION records_stored() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
		IF to_regclass('sluice.partitions') IS NULL THEN RETURN 0; END IF;
		RETURN (SELECT coalesce(sum(stored), 0) FROM sluice.partitions); END $$`
	pipeline := `CREATE STREAM payments (id BIGINT, customer VARCHAR, amount INT, paid_at TIMESTAMP)
		WITH (KAFKA_TOPIC = '${PAYMENTS}', TIMESTAMP = 'paid_at');`
	if q.labels {
		pipeline += `CREATE STREAM labels (payment BIGINT, fraud BOOLEAN, labelled_at TIMESTAMP)
			WITH (KAFKA_TOPIC = '${LABELS}', TIMESTAMP = 'labelled_at');`
	}
	j.start = func(ctx context.Context, t *trial) ([]*exec.Cmd, error) {
		return sluice(pipeline+q.sluice, q.topics("", w, t.topic)...)(ctx, t)
	}
	return j
}
