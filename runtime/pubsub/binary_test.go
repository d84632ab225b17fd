package pubsub_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// deployment is the real binary with a pipeline and a database of its own.
type deployment struct {
	t        *testing.T
	database string
	conn     *pgx.Conn
	env      []string
}

func deploy(t *testing.T, pipeline string, server *pubsubfake.Server) *deployment {
	t.Helper()
	file := filepath.Join(t.TempDir(), "pipeline.sql")
	testkit.Must(t, os.WriteFile(file, []byte(pipeline), 0o600))
	d := &deployment{t: t, database: testkit.Database(t)}
	var err error
	d.conn, err = pgx.Connect(t.Context(), d.database)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = d.conn.Close(context.Background()) })
	d.env = []string{
		"SLUICE_PIPELINE=" + file, "DATABASE_URL=" + d.database, "PUBSUB_EMULATOR_HOST=" + server.Addr(),
		"SLUICE_ONNXRUNTIME=" + testkit.ONNXRuntime(t), "ORT_DISABLE_TELEMETRY=1",
		"MODEL_URI=" + filepath.Join(testkit.Root(t), "local/examples/iris/iris.onnx"),
	}
	return d
}

// irisWith returns the example pipeline, reading the subscription "scores".
func irisWith(t *testing.T, options string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), "local/examples/iris/pipeline.sql"))
	testkit.Must(t, err)
	return regexp.MustCompile(`KAFKA_TOPIC = '.*?'`).ReplaceAllString(string(text), "PUBSUB_SUBSCRIPTION = 'scores'"+options)
}

func (d *deployment) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testkit.Binary(d.t), args...)
	cmd.Env = d.env
	return cmd
}

func (d *deployment) run(args ...string) *stack.Process {
	return testkit.Start(d.t, d.command(append([]string{"run"}, args...)...))
}

// awaitRows waits for that many predictions from a process, which must not end.
func (d *deployment) awaitRows(process *stack.Process, want int) {
	d.t.Helper()
	testkit.Eventually(d.t, fmt.Sprint(want, " rows"), func() bool {
		select {
		case <-process.Done():
			d.t.Fatalf("sluice ended: %v", process.Wait())
		default:
		}
		var rows int
		return d.conn.QueryRow(d.t.Context(), "SELECT count(*) FROM iris_prediction").Scan(&rows) == nil && rows >= want
	})
}

const feedSize = 2000

// shuffledFeed returns the numbers below feedSize, a fifth of them twice.
func shuffledFeed() []int {
	random := rand.New(rand.NewPCG(8, 20))
	feed := append(random.Perm(feedSize), random.Perm(feedSize)[:feedSize/5]...)
	random.Shuffle(len(feed), func(i, j int) { feed[i], feed[j] = feed[j], feed[i] })
	return feed
}

func TestPullStoresEachMessageOnceDespiteDuplicatesAndKills(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]string{
		"message id": "", "attribute": ", DEDUP_ATTRIBUTE = 'event'", "column": ", DEDUP_COLUMN = 'timestamp'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, _ := serve(t)
			d := deploy(t, irisWith(t, option), server)
			seen, published, kills := map[int]bool{}, 0, 0
			for chunk := range slices.Chunk(shuffledFeed(), 600) {
				before := len(seen)
				for _, i := range chunk {
					// A publisher's retry has a new id, so by id the duplicates are the lost acknowledgements below.
					if !seen[i] || option != "" {
						_, err := server.Publish("events", pubsubfake.Message{Data: tutorial.Record(i), Attributes: map[string]string{"event": strconv.Itoa(i)}})
						testkit.Must(t, err)
						published++
					}
					seen[i] = true
				}
				server.LoseAcknowledgements(kills == 0)
				target := before + 1 // killed in the thick of it
				if kills == 0 {
					target = len(seen) // stored in full, and all to come again
				}
				process := d.run("--pubsub-batch", "20")
				d.awaitRows(process, target)
				process.Kill()
				kills++
				server.ExpireLeases()
			}

			// Two workers share what is left.
			workers := []*stack.Process{d.run("--pubsub-batch", "50"), d.run("--pubsub-batch", "50", "--drain", "--pubsub-idle", "300ms")}
			testkit.Must(t, workers[1].Wait())
			testkit.Eventually(t, "every acknowledgement", func() bool { return server.Unacknowledged() == 0 })
			workers[0].Kill()
			testkit.Must(t, tutorial.Verify(t.Context(), d.database, 0, feedSize))
			if deliveries := server.Deliveries(); deliveries < feedSize*6/5 || deliveries <= published {
				t.Errorf("only %d deliveries of %d messages", deliveries, published)
			}
		})
	}
}

func TestPushStoresEachMessageOnceDespiteDuplicatesAndKills(t *testing.T) {
	t.Parallel()
	server, _ := serve(t)
	d := deploy(t, irisWith(t, ""), server)
	address := testkit.FreeAddr(t)
	feed := make(chan int, 2*feedSize)
	for _, i := range shuffledFeed() {
		feed <- i
	}
	close(feed)

	// Like Pub/Sub, each sender tries until it is acknowledged.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	defer client.CloseIdleConnections()
	var senders sync.WaitGroup
	for range 32 {
		senders.Go(func() {
			for i := range feed {
				testkit.Eventually(t, "an acknowledgement", func() bool {
					response, err := client.Post("http://"+address, "application/json", strings.NewReader(pushBody(strconv.Itoa(i), string(tutorial.Record(i)))))
					return t.Context().Err() != nil || err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
				})
			}
		})
	}
	t.Cleanup(senders.Wait)
	for _, rows := range []int{1, feedSize / 4, feedSize / 2} {
		process := d.run("--push", address)
		d.awaitRows(process, rows)
		process.Kill()
	}
	process := d.run("--push", address)
	senders.Wait()
	testkit.Eventually(t, "the endpoint", func() bool {
		status, _ := post("http://"+address, strings.NewReader(pushBody("0", string(tutorial.Record(0)))))
		return status == http.StatusNoContent
	})
	testkit.Must(t, process.Stop(syscall.SIGTERM))
	testkit.Must(t, tutorial.Verify(t.Context(), d.database, 0, feedSize))
}

func TestAWindowToleratesTheDeclaredDisorder(t *testing.T) {
	t.Parallel()
	server, _ := serve(t)
	d := deploy(t, `
		CREATE STREAM clicks (at TIMESTAMP, page VARCHAR)
		  WITH (PUBSUB_SUBSCRIPTION = 'scores', TIMESTAMP = 'at', MAX_DISORDER = '30 seconds', IDLE_TIMEOUT = '1 hour');
		CREATE TABLE views AS SELECT page, count(*) AS n FROM clicks
		  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 5 SECONDS) GROUP BY page;`, server)
	address := testkit.FreeAddr(t)
	d.run("--push", address)
	// After second 55 the watermark is 55 - 30 - 5 = 20: [10, 20) is final, and [20, 30) is open.
	for _, second := range []string{"55", "20", "19"} {
		testkit.Eventually(t, "an acknowledgement", func() bool {
			status, _ := post("http://"+address, strings.NewReader(pushBody(second, `{"at": "2024-01-01T00:00:`+second+`Z", "page": "`+second+`"}`)))
			return status == http.StatusNoContent
		})
	}
	var counted string
	var late int
	testkit.Must(t, d.conn.QueryRow(t.Context(), "SELECT string_agg(page, ' ' ORDER BY page), (SELECT count(*) FROM sluice.late_records) FROM views").Scan(&counted, &late))
	if counted != "20 55" || late != 1 {
		t.Errorf("counted %q, with %d late; want 20 and 55, with 1 late", counted, late)
	}
}
