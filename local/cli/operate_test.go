package cli_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/cli"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// operator runs commands against one pipeline, broker and database.
type operator struct {
	*testing.T
	file, brokers, database string
}

const ordersPipeline = `
	CREATE STREAM orders (amount INT) WITH (KAFKA_TOPIC = 'orders');
	CREATE TABLE paid (amount int CONSTRAINT small CHECK (amount < 100));
	INSERT INTO paid SELECT amount FROM orders;`

func newOperator(t *testing.T, values ...string) operator {
	t.Parallel()
	o := operator{t, filepath.Join(t.TempDir(), "orders.sql"), testkit.Broker(t), testkit.Database(t)}
	testkit.Topic(t, o.brokers, "orders", 1)
	o.edit(ordersPipeline)
	if err := tutorial.ProduceValues(t.Context(), o.brokers, "orders", 0, len(values), func(i int) []byte { return []byte(values[i]) }); err != nil {
		t.Fatal(err)
	}
	return o
}

func (o operator) edit(text string) {
	if err := os.WriteFile(o.file, []byte(text), 0o600); err != nil {
		o.Fatal(err)
	}
}

// expect runs a command, and wants an exit status and output that matches each pattern.
func (o operator) expect(command string, status int, patterns ...string) string {
	o.Helper()
	args := []string{"-f", o.file, "--database", o.database}
	words := strings.Fields(command)
	if words[0] == "dead-letters" {
		words, args = words[2:], append(words[:2:2], args...)
	} else if words, args = words[1:], append(words[:1:1], args...); args[0] != "reset" {
		args = append(args, "--brokers", o.brokers)
	}
	var output bytes.Buffer
	if got := cli.Main(append(args, words...), nil, &output, &output); got != status {
		o.Fatalf("%s: exit status %d, want %d\n%s", command, got, status, &output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(output.Bytes()) {
			o.Errorf("%s: no match for %q in\n%s", command, pattern, &output)
		}
	}
	return output.String()
}

func (o operator) sql(query string) (result string) {
	o.Helper()
	conn, err := pgx.Connect(o.Context(), o.database)
	if err != nil {
		o.Fatal(err)
	}
	defer conn.Close(o.Context())
	results, err := conn.PgConn().Exec(o.Context(), query).ReadAll()
	if err != nil {
		o.Fatal(err)
	}
	for _, row := range results[0].Rows {
		result += string(row[0]) + ";"
	}
	return result
}

func TestDeadLettersAreListedAndReplayed(t *testing.T) {
	o := newOperator(t, `{"amount":1}`, `{"amount":500}`, "{\"amount\":\"1.5\"}", "\x1b[2J\xff")
	o.expect("status", 0, `orders +0 +- +4 +4 +0 +0 +0 +never`)
	o.expect("run --drain", 0)
	o.expect("status", 0, `orders +0 +4 +4 +0 +1 +3 `, "waiting: 3", "ARE DEAD LETTERS")
	if listed := o.expect("dead-letters list", 0, `1 +insert .*small`, `2 +decode .*amount`); strings.Contains(listed, "\x1b") {
		t.Errorf("a record's escape reached the terminal: %q", listed)
	}
	o.expect("dead-letters list --json --stage decode", 0, `"value":"{\\"amount\\":\\"1.5\\"}"`, `"value_base64":"G1sySv8="`)

	o.sql("ALTER TABLE paid DROP CONSTRAINT small, ALTER amount TYPE float8")
	o.expect("dead-letters replay --stage insert", 0, "1 stored, 0 skipped, 0 still")
	o.edit(strings.Replace(ordersPipeline, "amount INT", "amount DOUBLE", 1))
	o.expect("dead-letters replay", 1, "1 stored, 0 skipped, 1 still")
	o.expect("dead-letters replay", 1, "0 stored, 0 skipped, 1 still")
	o.edit(strings.Replace(ordersPipeline, "'orders'", "'renamed'", 1))
	o.expect("dead-letters replay", 1, "1 still", "no stream reads the topic orders")
	if got := o.sql("SELECT amount FROM paid ORDER BY 1"); got != "1;1.5;500;" {
		t.Errorf("paid holds %s", got)
	}
}

func TestResetNeedsConsent(t *testing.T) {
	o := newOperator(t, `{"amount":1}`)
	o.expect("run --drain", 0)
	o.expect("reset", 1, "--yes")
	o.expect("status --json", 0, `"position":1,.*"lag":0`)
	o.sql("DROP TABLE paid")
	o.expect("reset --yes", 0)
	o.expect("run --drain", 0)
	if got := o.sql("SELECT amount FROM paid"); got != "1;" {
		t.Errorf("paid holds %s", got)
	}
}

func TestPushIsRefusedWithoutASubscription(t *testing.T) {
	newOperator(t).expect("run --drain --push 127.0.0.1:0", 1, "PUBSUB_SUBSCRIPTION")
}

func TestCheckReachesEverythingAndWritesNothing(t *testing.T) {
	o := newOperator(t, `{"amount":1}`, `{"amount":2}`, "bad")
	o.expect("check", 0, "ok +database", "ok +source orders: 2 of its first 3")
	if got := o.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'paid' OR schemaname = 'sluice'"); got != "0;" {
		t.Errorf("check left %s tables", got)
	}
	o.edit(strings.NewReplacer("amount INT", "total INT", "SELECT amount", "SELECT nosuch(total)").Replace(ordersPipeline))
	o.expect("check", 1, `FAIL +database: .*orders.sql:4:\d+.*nosuch`, "FAIL +source orders: 3 of its first 3", "2 of the checks failed")
	o.expect("check --offline", 0)
	o.edit("")
	o.expect("check --offline", 1, "writes no table")
}

func TestBadDatabaseURLKeepsItsPassword(t *testing.T) {
	o := newOperator(t)
	for _, url := range []string{"postgres://u:hunter2#x@127.0.0.1:1/d", "postgres://u:hunter2@127.0.0.1:x/d", "postgres://u:hunter2@127.0.0.1:1/d"} {
		if said := o.expect("status --database "+url, 1, "database"); strings.Contains(said, "hunter2") {
			t.Errorf("the password is in %q", said)
		}
	}
}

func TestTablesLoadBeforeStreams(t *testing.T) {
	const customers = 3000
	o := newOperator(t, fmt.Sprintf(`{"amount":1,"customer":%d}`, customers-1))
	testkit.Topic(t, o.brokers, "people", 1)
	row := func(i int) []byte { return fmt.Appendf(nil, `{"id":%d,"name":"c%[1]d"}`, i) }
	if err := tutorial.ProduceValues(t.Context(), o.brokers, "people", 0, customers, row); err != nil {
		t.Fatal(err)
	}
	o.edit(`
		CREATE STREAM orders (amount INT, customer INT) WITH (KAFKA_TOPIC = 'orders');
		CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR) WITH (KAFKA_TOPIC = 'people');
		CREATE TABLE paid (name text);
		INSERT INTO paid SELECT p.name FROM orders o LEFT JOIN people p ON p.id = o.customer;`)
	o.expect("run --drain", 0)
	if got := o.sql("SELECT name FROM paid"); got != "c2999;" {
		t.Errorf("paid holds %q", got)
	}
}
