//go:build real

package chaos

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// tally is what an audit found. The right answers are worked out here, from the ids alone.
type tally struct {
	records, rows, deadLetters, windows, joined int
	lost, doubled, wrong                        int
	findings                                    []string
}

func (t *tally) add(other tally) {
	t.records, t.rows, t.deadLetters = t.records+other.records, t.rows+other.rows, t.deadLetters+other.deadLetters
	t.windows, t.joined = t.windows+other.windows, t.joined+other.joined
	t.lost, t.doubled, t.wrong = t.lost+other.lost, t.doubled+other.doubled, t.wrong+other.wrong
	t.findings = append(t.findings, other.findings...)
}

func (t *tally) find(count *int, format string, args ...any) {
	if *count++; *count <= 3 {
		t.findings = append(t.findings, fmt.Sprintf(format, args...))
	}
}

// ledger ticks off the ids that a table should have once each.
type ledger struct {
	*tally
	table string
	due   func(id int) bool
	seen  []bool
}

func (l *ledger) enter(id int, right bool, count *int) {
	switch {
	case id < 0 || id >= len(l.seen) || !l.due(id) || !right:
		l.find(&l.wrong, "%s: a wrong entry for record %d", l.table, id)
	case l.seen[id]:
		l.find(&l.doubled, "%s: record %d is there twice", l.table, id)
	default:
		l.seen[id] = true
		*count++
	}
}

func (l *ledger) close() {
	for id, seen := range l.seen {
		if !seen && l.due(id) {
			l.find(&l.lost, "%s: record %d is missing", l.table, id)
		}
	}
}

func (l *lane) audit() tally {
	t := tally{records: l.produced}
	l.auditRows(&t, l.name, func(id int) bool { return !bad(id) }, &t.rows)
	l.auditDeadLetters(&t)
	if l.labelled {
		l.auditRows(&t, "labelled", func(id int) bool { return !bad(id) && id%2 == 0 }, &t.joined)
		l.auditWindows(&t, "running", l.produced)
		l.auditWindows(&t, "closed", l.produced-2000-2*l.partitions) // the last window and its grace are open
	}
	if split := l.number(`SELECT count(*) - count(DISTINCT id) FROM sluice.progress JOIN sluice.partitions ON id = partition_id WHERE pipeline = $1`, l.name); split > 0 {
		t.find(&t.wrong, "%s: progress has %d gaps", l.name, split)
	}
	l.auditLogs(&t)
	return t
}

func (l *lane) each(query string, scan []any, do func()) {
	rows, _ := l.db.Query(l.t.Context(), query)
	_, err := pgx.ForEachRow(rows, scan, func() error {
		do()
		return nil
	})
	l.check(err)
}

func (l *lane) auditRows(t *tally, table string, due func(int) bool, count *int) {
	book := ledger{t, table, due, make([]bool, l.produced)}
	var id, class int
	l.each("SELECT id, class FROM "+table, []any{&id, &class}, func() { book.enter(id, class == tutorial.Class(id), count) })
	book.close()
}

var idInValue = regexp.MustCompile(`"id":(\d+)`)

func (l *lane) auditDeadLetters(t *tally) {
	book := ledger{t, l.name + "'s dead letters", bad, make([]bool, l.produced)}
	var (
		kept              []byte
		stage             string
		partition, offset int
	)
	query := fmt.Sprintf(`SELECT value, stage, partition, "offset" FROM sluice.dead_letters WHERE pipeline = '%s'`, l.name)
	l.each(query, []any{&kept, &stage, &partition, &offset}, func() {
		id, _ := strconv.Atoi(string(idInValue.FindSubmatch(kept)[1]))
		right := bytes.Equal(kept, value(id)) && (stage == "decode") == undecodable(id) && offset*l.partitions+partition == id
		book.enter(id, right, &t.deadLetters)
	})
	book.close()
}

// auditWindows wants every row right, and a row for each window that begins before that id.
func (l *lane) auditWindows(t *tally, table string, through int) {
	type group struct {
		start int64
		class int
	}
	type result struct{ records, ids int }
	want, due := map[group]result{}, map[group]bool{}
	for id := range l.produced {
		if !bad(id) {
			g := group{tutorial.Time(id).Unix(), tutorial.Class(id)}
			want[g], due[g] = result{want[g].records + 1, want[g].ids + id}, due[g] || id < through
		}
	}
	var (
		start time.Time
		g     group
		got   result
	)
	l.each("SELECT windowstart, class, records, ids::bigint FROM "+table, []any{&start, &g.class, &got.records, &got.ids}, func() {
		if g.start = start.Unix(); got != want[g] {
			t.find(&t.wrong, "%s: %+v is %+v, want %+v", table, g, got, want[g])
		} else {
			t.windows++
		}
		delete(want, g)
	})
	for g := range want {
		if due[g] {
			t.find(&t.lost, "%s: %+v is missing", table, g)
		}
	}
}

func (l *lane) auditLogs(t *tally) {
	database, err := url.Parse(l.postgres.URL("postgres"))
	testkit.Must(l.t, err)
	password, _ := database.User.Password()
	files, err := filepath.Glob(filepath.Join(l.dir, l.name+"-*.log"))
	testkit.Must(l.t, err)
	for _, file := range files {
		log, err := os.ReadFile(file)
		testkit.Must(l.t, err)
		for _, never := range []string{password, "panic:", "fatal error:", "SIGSEGV", "SIGABRT"} {
			if bytes.Contains(log, []byte(never)) {
				t.find(&t.wrong, "%s has %q", file, never)
			}
		}
	}
}
