package draft_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/cli"
	"github.com/sluice-ml/sluice/local/stack/registry"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// desk is a user's folder, broker and database.
type desk struct {
	*testing.T
	root, broker, database string
}

func newDesk(t *testing.T) desk {
	t.Helper()
	d := desk{t, testkit.Root(t), testkit.Broker(t), testkit.Database(t)}
	t.Setenv("SLUICE_ONNXRUNTIME", testkit.ONNXRuntime(t))
	t.Setenv("SLUICE_BROKERS", d.broker)
	t.Setenv("DATABASE_URL", d.database)
	t.Setenv("SLUICE_LOG_LEVEL", "warn")
	t.Chdir(t.TempDir())
	return d
}

func (d desk) sluice(status int, args ...string) string {
	d.Helper()
	var out bytes.Buffer
	ended := make(chan int, 1)
	go func() { ended <- cli.Main(args, strings.NewReader(""), &out, &out) }()
	select {
	case got := <-ended:
		if got != status {
			d.Fatalf("sluice %v: status %d: %s", args, got, &out)
		}
	case <-time.After(testkit.Patience):
		d.Fatalf("sluice %v has not ended", args)
	}
	return out.String()
}

func (d desk) save(name string, content []byte) {
	d.Helper()
	if err := os.WriteFile(name, content, 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d desk) read(path ...string) []byte {
	d.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		d.Fatal(err)
	}
	return content
}

func (d desk) produce(topic string, count int, value func(int) []byte) {
	d.Helper()
	testkit.Topic(d, d.broker, topic, 1)
	if err := tutorial.ProduceValues(d.Context(), d.broker, topic, 0, count, value); err != nil {
		d.Fatal(err)
	}
}

// query returns the one value that a statement gives, if any.
func (d desk) query(sql string) (answer string) {
	d.Helper()
	conn, err := pgx.Connect(d.Context(), d.database)
	if err != nil {
		d.Fatal(err)
	}
	defer conn.Close(d.Context())
	if err := conn.QueryRow(d.Context(), sql).Scan(&answer); err != nil && !errors.Is(err, pgx.ErrNoRows) {
		d.Fatal(err)
	}
	return answer
}

func TestADraftScoresTheTutorialsTopicInEveryFormat(t *testing.T) {
	server := registry.Start()
	defer server.Close()
	t.Setenv("SLUICE_SCHEMA_REGISTRY", server.URL)
	for _, format := range append(server.Iris(), registry.Format{Name: "Connect", Record: tutorial.Record}) {
		t.Run(format.Name, func(t *testing.T) {
			const records = 1200 // more than are sampled
			d := newDesk(t)
			d.produce(tutorial.Topic, records, format.Record)
			d.save("iris.onnx", d.read(d.root, "local/examples/iris/iris.onnx"))
			if err := os.Mkdir("sql", 0o700); err != nil {
				t.Fatal(err)
			}
			expect(t, d.sluice(0, "init", "-t", tutorial.Topic, "-m", "iris.onnx", "-f", "sql/iris.sql", "--table", "scored"), "not "+cannotTell)
			d.sluice(0, "run", "-f", "sql/iris.sql", "--drain")

			column := d.query("SELECT column_name::text FROM information_schema.columns WHERE table_name = 'scored' AND data_type LIKE 'timestamp%'")
			d.query(`CREATE VIEW iris_prediction AS SELECT ` + column + ` AS timestamp, prediction AS iris_class FROM scored`)
			if err := tutorial.Verify(t.Context(), d.database, 0, records); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestADraftFromASpreadsheetFeedsNamedInputs(t *testing.T) {
	d := newDesk(t)
	var model struct {
		Rows   [][3]any
		Values []int
	}
	if err := json.Unmarshal(d.read(d.root, "function/model/testdata/columns.json"), &model); err != nil {
		t.Fatal(err)
	}
	sheet := "\ufeffbody mass (index),sex,Age,order\r\n"
	for i, row := range model.Rows {
		sheet += fmt.Sprintf("%v,%v,%v,%d\r\n", row[2], row[1], row[0], i)
	}
	d.save("Patients 2024.csv", []byte(sheet))

	d.sluice(0, "init", "--sample", "Patients 2024.csv", "-m", filepath.Join(d.root, "function/model/testdata/columns.onnx"))
	d.sluice(0, "produce", "Patients 2024.csv", "-t", "patients_2024", "--create")
	d.sluice(0, "run", "--drain")
	got := d.query(`SELECT '[' || string_agg(prediction::text, ' ' ORDER BY "order") || ']' FROM patients_2024_prediction`)
	if want := fmt.Sprint(model.Values); got != want {
		t.Errorf("got %s, want scikit-learn's %s", got, want)
	}
}

func TestSampledNamesStayNames(t *testing.T) {
	d := newDesk(t)
	const record = `{"a\"); drop table x; --":1,"${home}":2,"select":"it's","window":true,"이름":[1.5],"prediction":"2024-03-01",` +
		`"nested":{"from":[{"x":1}],"grid":"[[1]]"},"rows":[{"a":1}]}`
	d.produce("odd", 1, func(int) []byte { return []byte(`{"line\nDROP TABLE x;":1,` + record[1:]) })
	d.sluice(0, "init", "-t", "odd")
	d.sluice(0, "run", "--drain")
	if d.query("SELECT (to_jsonb(t) = $json$"+record+"$json$)::text FROM odd_rows t") != "true" {
		t.Errorf("stored %s", d.query("SELECT to_jsonb(t)::text FROM odd_rows t"))
	}
}

func TestInitKeepsWhatIsThere(t *testing.T) {
	d := newDesk(t)
	d.save("pipeline.sql", []byte("mine"))
	d.save("event.json", fmt.Appendf(nil, `{"eventSource":"aws:kafka","records":{"t-0":[{"topic":"t","partition":0,"offset":0,"value":"%s"}]}}`, "eyJhIjoxfQ=="))
	expect(t, d.sluice(1, "init", "--sample", "event.json"), "--force")
	expect(t, d.sluice(0, "init", "--sample", "event.json", "-f", "-"), "a BIGINT", "KAFKA_TOPIC = 't'")
	expect(t, d.sluice(1, "init", "-t", "missing", "--force"), "missing")
	d.save("broken.json", bytes.Replace(d.read("event.json"), []byte("eyJ"), []byte("!"), 1))
	expect(t, d.sluice(1, "init", "--sample", "broken.json", "--force"), "the event on line 1")
	d.save("push.json", []byte(`{"message":{"data":"eyJhIjoxfQ==","messageId":"1"},"subscription":"projects/p/subscriptions/s"}`))
	expect(t, d.sluice(0, "init", "--sample", "push.json", "-s", "s", "-f", "-"), "a BIGINT", "PUBSUB_SUBSCRIPTION = 's'")
	expect(t, d.sluice(1, "init"), "--topic", "--sample")
	expect(t, string(d.read("pipeline.sql")), "mine")
	d.sluice(0, "init", "--sample", "event.json", "--force")
	expect(t, string(d.read("pipeline.sql")), "CREATE STREAM t", "not mine")
}
