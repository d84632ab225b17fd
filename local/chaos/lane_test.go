//go:build real

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// lane is one pipeline with its load. Its topic and its first table have its name.
type lane struct {
	*world
	name       string
	share      int // the least number of records
	produced   int
	partitions int
	labelled   bool // every other record gets a label, on a second topic
	producer   *kgo.Client
	workers    []*worker
}

func undecodable(id int) bool { return id%1000 == 7 }
func refused(id int) bool     { return id%5000 == 11 } // by the table's constraint
func bad(id int) bool         { return undecodable(id) || refused(id) }

func value(id int) []byte {
	record := tutorial.Encode(id, id%tutorial.Flowers, tutorial.Time(id))
	if undecodable(id) {
		return record[:len(record)-20]
	}
	return record
}

// environment writes a lane's pipeline file, and returns the settings that run it.
func (w *world) environment(name, template string) []string {
	text, err := os.ReadFile(filepath.Join("testdata", template))
	testkit.Must(w.t, err)
	file := filepath.Join(w.dir, name+".sql")
	testkit.Must(w.t, os.WriteFile(file, []byte(strings.ReplaceAll(string(text), "@", name)), 0o600))
	return append(baseEnvironment(w.t), "SLUICE_PIPELINE="+file,
		"DATABASE_URL="+strings.Replace(w.postgres.URL("postgres"), w.postgres.Addr(), w.proxy.addr(), 1),
		"IRIS="+filepath.Join(testkit.Root(w.t), "local/examples/iris/iris.onnx"),
		"SLUICE_TRANSACTION_TIMEOUT=4s", // so that a frozen worker's transaction is ended before it wakes
	)
}

func (w *world) newLane(name, template string, share int, binary string, workers int, properties string) *lane {
	l := &lane{world: w, name: name, share: share, partitions: 2 * workers, labelled: template == "monitor.sql"}
	testkit.Topic(w.t, w.kafka.Addr(), name, l.partitions)
	if l.labelled {
		testkit.Topic(w.t, w.kafka.Addr(), name+"-labels", 1)
	}
	var err error
	l.producer, err = kgo.NewClient(kgo.SeedBrokers(w.kafka.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(200*time.Millisecond))
	testkit.Must(w.t, err)
	w.t.Cleanup(l.producer.Close)

	env := append(w.environment(name, template), "SLUICE_BROKERS="+w.kafka.Addr(), "SLUICE_KAFKA_PROPERTIES="+properties, "MODEL_SERVER="+w.model.URL)
	for i := range workers {
		worker := &worker{world: w, name: fmt.Sprint(name, "-", i), binary: binary, env: env}
		worker.log = openLog(w, worker.name)
		w.t.Cleanup(worker.kill)
		l.workers = append(l.workers, worker)
	}
	return l
}

func openLog(w *world, name string) *os.File {
	log, err := os.Create(filepath.Join(w.dir, name+".log"))
	testkit.Must(w.t, err)
	w.t.Cleanup(func() { _ = log.Close() })
	return log
}

// feed sends the lane's share evenly over that length of time, and goes on at that rate until it is calm.
func (l *lane) feed(calm context.Context, length time.Duration, send func(from, to int)) {
	began := time.Now()
	for (calm.Err() == nil || l.produced < l.share) && l.t.Context().Err() == nil {
		due := min(int(float64(l.share)*float64(time.Since(began))/float64(length)), l.produced+2000)
		if due-l.produced < 2000 {
			time.Sleep(50 * time.Millisecond)
		}
		if due > l.produced {
			send(l.produced, due)
			l.produced = due
		}
	}
}

func (l *lane) produce(from, to int) {
	var batch []*kgo.Record
	for id := from; id < to; id++ {
		batch = append(batch, &kgo.Record{Topic: l.name, Partition: int32(id % l.partitions), Value: value(id)})
		if l.labelled && id%2 == 0 {
			at := tutorial.Time(id).Add(time.Second).Format(time.RFC3339Nano)
			batch = append(batch, &kgo.Record{Topic: l.name + "-labels", Value: fmt.Appendf(nil, `{"id":%d,"at":%q}`, id, at)})
		}
	}
	l.check(l.producer.ProduceSync(l.t.Context(), batch...).FirstErr())
}

// offsets is how many the lane's topics have.
func (l *lane) offsets() int {
	if l.labelled {
		return l.produced + (l.produced+1)/2
	}
	return l.produced
}

// awaitCaughtUp gives the workers that lived through the faults as long as they make progress.
func (l *lane) awaitCaughtUp() {
	for last, moved := 0, time.Now(); last < l.offsets(); time.Sleep(100 * time.Millisecond) {
		now := l.number(`SELECT coalesce(sum(end_offset - start_offset), 0)::bigint
			FROM sluice.progress JOIN sluice.partitions ON id = partition_id WHERE pipeline = $1`, l.name)
		if now != last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > testkit.Patience {
			l.t.Errorf("%s: the workers are stuck at %d of %d offsets", l.name, now, l.offsets())
			return
		}
	}
}

// worker is `sluice run` under a supervisor. It must never exit unasked.
type worker struct {
	sync.Mutex // held by the fault that has it
	*world
	name, binary string
	env          []string
	log          *os.File
	process      *stack.Process
}

func (w *worker) start() {
	cmd := exec.Command(w.binary, "run")
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"PGAPPNAME=" + w.name}, w.env...), w.log, w.log
	process, err := stack.Start(cmd)
	if err != nil {
		panic(err)
	}
	w.process = process
}

func (w *worker) alive() bool {
	select {
	case <-w.process.Done():
		w.t.Errorf("worker %s exited by itself: %v", w.name, w.process.Wait())
		return false
	default:
		return true
	}
}

func (w *worker) kill() {
	if w.process != nil && w.alive() {
		w.process.Kill()
	}
	w.process = nil
}

func (w *worker) signal(signal syscall.Signal) { _ = w.process.Signal(signal) } // a dead worker is reported later

func (w *worker) terminate() {
	if w.alive() {
		w.signal(syscall.SIGTERM)
		select {
		case <-w.process.Done():
			if err := w.process.Wait(); err != nil && !strings.Contains(err.Error(), "terminated") { // too young to handle signals
				w.t.Errorf("worker %s after SIGTERM: %v", w.name, err)
			}
		case <-time.After(30 * time.Second):
			w.t.Errorf("worker %s ignores SIGTERM", w.name)
			w.signal(syscall.SIGQUIT) // puts its goroutines in the log
			<-w.process.Done()
		}
	}
	w.process = nil
}

// build compiles a command. A broken one has MarkDuplicate do nothing: the change
// is an overlay on the source, so no shipped binary can be made to behave so.
func build(t *testing.T, command string, broken bool) string {
	root, dir := testkit.Root(t), t.TempDir()
	binary := filepath.Join(dir, filepath.Base(command))
	args := []string{"build", "-trimpath", "-o", binary}
	if broken {
		const head = "func (b *Batch) MarkDuplicate(record int) {"
		file, changed, overlay := filepath.Join(root, "function/data/batch.go"), filepath.Join(dir, "batch.go"), filepath.Join(dir, "overlay.json")
		source, err := os.ReadFile(file)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), head, head+" return;", 1)), 0o600))
		replace, err := json.Marshal(map[string]any{"Replace": map[string]string{file: changed}})
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(overlay, replace, 0o600))
		args = append(args, "-overlay", overlay)
	}
	cmd := exec.CommandContext(t.Context(), "go", append(args, "./"+command)...)
	cmd.Dir = root
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", command, err, said)
	}
	return binary
}
