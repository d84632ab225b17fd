package conformance

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func irisFixture(t *testing.T, name string) string {
	return filepath.Join(testkit.Root(t), "local/examples/iris/fixtures", name)
}

// invoke returns what `sluice invoke` prints, and its exit status.
func (s *site) invoke(args ...string) (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	cmd := s.command(append([]string{"invoke"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(s.pipeline), &out, &errOut
	_ = cmd.Run() // the status says it
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// invokeRows returns the rows that a successful `sluice invoke` prints, by table.
func (s *site) invokeRows(args ...string) map[string][]string {
	s.t.Helper()
	stdout, stderr, status := s.invoke(args...)
	if status != 0 {
		s.t.Fatalf("exit status %d: %s", status, stderr)
	}
	var report struct{ Tables map[string][]json.RawMessage }
	testkit.Must(s.t, json.Unmarshal([]byte(stdout), &report))
	tables := map[string][]string{}
	for name, rows := range report.Tables {
		for _, row := range rows {
			tables[name] = append(tables[name], string(row))
		}
		slices.Sort(tables[name])
	}
	return tables
}

func (s *site) write(name string, lines ...string) {
	s.t.Helper()
	testkit.Must(s.t, os.WriteFile(filepath.Join(filepath.Dir(s.pipeline), name), []byte(strings.Join(lines, "\n")), 0o600))
}

const tablesInDatabase = "SELECT tablename::text FROM pg_tables WHERE schemaname IN ('public', 'sluice')"

func TestShippedFixturesGiveTheirExpectedOutput(t *testing.T) {
	t.Parallel()
	s := newSite(t, irisPipeline(t))
	for _, name := range []string{"msk.json", "self-managed.json", "pubsub-push.json", "flowers.jsonl", "flowers.csv"} {
		expected := irisFixture(t, strings.TrimSuffix(name, filepath.Ext(name))+".expected.json")
		want, err := os.ReadFile(expected)
		testkit.Must(t, err)
		stdout, _, status := s.invoke("--database=", irisFixture(t, name), "--expect", expected)
		equal(t, name, []any{string(want), 0}, []any{stdout, status})
	}

	_, stderr, status := s.invoke(irisFixture(t, "pubsub-push.json"), "--expect", irisFixture(t, "flowers.expected.json"))
	if status != 1 || !strings.Contains(stderr, "expected row 1 is missing") {
		t.Errorf("another file's result gives status %d and %s", status, stderr)
	}
	equal(t, "tables made without --commit", []string{}, s.column(tablesInDatabase))
}

func TestCommittedFixturesKeepTheirOwnProgress(t *testing.T) {
	t.Parallel()
	s := newSite(t, irisPipeline(t))
	event := irisFixture(t, "msk.json")
	s.invokeRows("--commit", event)
	equal(t, "rows of a repeat", map[string][]string{}, s.invokeRows("--commit", event))
	equal(t, "the table", []string{"2022-12-15 04:49:41.021 1", "2022-12-15 04:49:42.027 1", "2022-12-15 04:51:14.238 1"},
		s.column("DELETE FROM iris_prediction RETURNING concat_ws(' ', timestamp, iris_class)"))

	topic := newTopic(t, tutorial.Topic, 1)
	topic.produce(irisRecords(0, 136, 1))
	s.run("run", "--drain", "--brokers", topic.broker)
	s.verify(136)

	// Both files begin at offset 0, like the topic.
	s.write("a.jsonl", string(tutorial.Record(136)), string(tutorial.Record(137)))
	s.write("b.jsonl", string(tutorial.Record(138)))
	s.write("broken.jsonl", string(tutorial.Record(139)), "{")
	s.invokeRows("--commit", "a.jsonl", "b.jsonl")
	s.invokeRows("--commit", "a.jsonl", "b.jsonl")
	if _, stderr, status := s.invoke("--commit", "broken.jsonl"); status != 1 || !strings.Contains(stderr, "broken.jsonl:2") {
		t.Errorf("a broken file gives status %d and %s", status, stderr)
	}
	s.verify(139)
}

func TestAFixtureIsNotCommittedOverLiveAggregates(t *testing.T) {
	t.Parallel()
	s := newSite(t, irisPipeline(t)+"CREATE TABLE total AS SELECT count(*) AS n FROM iris_data;")
	s.invokeRows("--commit", irisFixture(t, "msk.json"))
	topic := newTopic(t, tutorial.Topic, 1)
	topic.produce(irisRecords(0, 20, 1))
	s.run("run", "--drain", "--brokers", topic.broker)

	flowers := irisFixture(t, "flowers.jsonl")
	if _, stderr, status := s.invoke("--commit", flowers); status != 1 || !strings.Contains(stderr, "total holds live results") {
		t.Errorf("got status %d and %s", status, stderr)
	}
	s.invokeRows(flowers)
	equal(t, "the live total", []string{"20"}, s.column("SELECT n::text FROM total"))
}

func TestRehearsalFeedsNamedStreamsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
		CREATE TABLE shops (id INT PRIMARY KEY, city VARCHAR) WITH (KAFKA_TOPIC = 'shops');
		CREATE STREAM sales (ts TIMESTAMP, shop INT, v INT) WITH (KAFKA_TOPIC = 'sales', TIMESTAMP = 'ts');
		CREATE STREAM placed AS SELECT shops.city, sales.v FROM sales JOIN shops ON shops.id = sales.shop;
		CREATE TABLE totals AS SELECT city, SUM(v) AS total FROM placed GROUP BY city EMIT CHANGES;
		CREATE TABLE finals AS SELECT WINDOWSTART AS since, WINDOWEND AS until, SUM(v) AS total FROM sales WINDOW TUMBLING (SIZE 10 MINUTES) EMIT FINAL;`)
	sale := func(minute, v string) string {
		return `{"ts":"2024-03-01 11:` + minute + `:00","shop":1,"v":` + v + `}`
	}
	s.write("shops.csv", "id,city", "1,Oslo")
	s.write("early.jsonl", sale("01", "8"), sale("04", "7"), sale("08", "2"))
	s.write("late.jsonl", sale("12", "3"), sale("15", "9"), sale("24", "2"))
	args := []string{"shops=shops.csv", "sales=early.jsonl", "sales=late.jsonl"}
	want := map[string][]string{
		"shops":  {`{"id":1,"city":"Oslo"}`},
		"totals": {`{"city":"Oslo","total":31}`},
		"finals": {
			`{"since":"2024-03-01T11:00:00","until":"2024-03-01T11:10:00","total":17}`,
			`{"since":"2024-03-01T11:10:00","until":"2024-03-01T11:20:00","total":12}`,
		},
	}
	equal(t, "without --flush", want, s.invokeRows(args...))
	want["finals"] = append(want["finals"], `{"since":"2024-03-01T11:20:00","until":"2024-03-01T11:30:00","total":2}`)
	equal(t, "with --flush", want, s.invokeRows(append(args, "--flush")...))
	equal(t, "tables left behind", []string{}, s.column(tablesInDatabase))

	if _, stderr, status := s.invoke(append(args, "--database=")...); status != 1 || !strings.Contains(stderr, "DATABASE_URL") {
		t.Errorf("no database gives status %d and %s", status, stderr)
	}
}

func TestAMergedSessionIsPrintedOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
		CREATE STREAM visits (ts TIMESTAMP) WITH (KAFKA_TOPIC = 'visits', TIMESTAMP = 'ts');
		CREATE TABLE sessions AS SELECT COUNT(*) AS n FROM visits WINDOW SESSION (5 MINUTES, GRACE PERIOD 1 HOUR) EMIT CHANGES;`)
	s.write("apart.jsonl", `{"ts":"2024-03-01 11:00:00"}`, `{"ts":"2024-03-01 11:08:00"}`)
	s.write("between.jsonl", `{"ts":"2024-03-01 11:04:00"}`)
	equal(t, "sessions", []string{`{"windowstart":"2024-03-01T11:00:00","windowend":"2024-03-01T11:13:00","n":3}`},
		s.invokeRows("apart.jsonl", "between.jsonl")["sessions"])
}
