package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

const (
	sluiceBinary = "bin/sluice"
	irisDir      = "local/examples/iris"
	peersDir     = "local/bench/peers"
)

// lab holds the servers that every contender shares.
type lab struct {
	options
	only     *regexp.Regexp
	kafka    *stack.Kafka
	postgres *stack.Postgres
	dir      string
	serial   int
	topics   map[string]bool
	cleanups []func() error
}

func openLab(ctx context.Context, o options) (_ *lab, err error) {
	l := &lab{options: o, topics: map[string]bool{}}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if l.only, err = regexp.Compile(o.Only); err != nil {
		return nil, err
	}
	var remove func() error
	if l.dir, remove, err = stack.TempDir("sluice-bench-"); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, remove)
	if l.postgres, err = stack.StartPostgres(ctx, stack.PostgresOptions{Fsync: true}); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, l.postgres.Close)
	if l.kafka, err = stack.StartKafka(ctx, stack.KafkaOptions{JVM: []string{"-Xmx1g", "-XX:TieredStopAtLevel=4"}}); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, l.kafka.Close)
	fmt.Printf("%d cores shared by the contender, Apache Kafka and PostgreSQL with fsync on; the median of %d runs\n", runtime.NumCPU(), o.Rounds)
	return l, nil
}

func (l *lab) close() {
	for _, cleanup := range l.cleanups {
		if err := cleanup(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// unique returns a name that no earlier topic, group, database or file has.
func (l *lab) unique(prefix string) string {
	l.serial++
	return fmt.Sprint(prefix, l.serial)
}

// file writes a scratch file and returns its path.
func (l *lab) file(extension string, content []byte) (string, error) {
	path := filepath.Join(l.dir, l.unique("file")+extension)
	return path, os.WriteFile(path, content, 0o600)
}

// feed is a topic's content.
type feed struct {
	topic      string
	partitions int
	records    int
	value      func(i int) []byte
	options    []kgo.Opt
}

func tutorialFeed(partitions, records int) feed {
	return feed{topic: fmt.Sprintf("iris-%d-%d", partitions, records), partitions: partitions, records: records, value: tutorial.Record}
}

// fill makes the feed's topic, once.
func (l *lab) fill(ctx context.Context, f feed) error {
	if l.topics[f.topic] {
		return nil
	}
	l.topics[f.topic] = true
	if err := stack.CreateTopic(ctx, l.kafka.Addr(), f.topic, f.partitions); err != nil {
		return err
	}
	if err := tutorial.ProduceValues(ctx, l.kafka.Addr(), f.topic, 0, f.records, f.value, f.options...); err != nil {
		return err
	}
	return exec.CommandContext(ctx, "sync").Run() // or its write-back would slow the first contender's commits
}

// trial is one run's own database and consumer group.
type trial struct {
	*lab
	url, group, topic string
	conn              *pgx.Conn
}

// withTrial runs work on a new database in which schema has been run.
func (l *lab) withTrial(ctx context.Context, topic, schema string, work func(*trial) error) (err error) {
	name := l.unique("bench")
	t := &trial{lab: l, group: name, topic: topic}
	if t.url, err = l.postgres.CreateDatabase(ctx, name); err != nil {
		return err
	}
	defer func() { _ = l.postgres.DropDatabase(ctx, name) }()
	if t.conn, err = pgx.Connect(ctx, t.url); err != nil {
		return err
	}
	defer t.conn.Close(ctx)
	if _, err := t.conn.Exec(ctx, "CHECKPOINT; "+schema); err != nil {
		return err
	}
	return work(t)
}

// env tells a contender where its servers are.
func (t *trial) env(more ...string) []string {
	return append([]string{
		"DATABASE_URL=" + t.url, "SLUICE_BROKERS=" + t.kafka.Addr(), "SLUICE_GROUP=" + t.group, "TOPIC=" + t.topic,
		"MODEL=" + absolute(irisDir, "iris.onnx"), "ORT_DISABLE_TELEMETRY=1",
	}, more...)
}

func (t *trial) command(ctx context.Context, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Dir = append(os.Environ(), t.env(env...)...), t.dir
	return cmd
}

func absolute(parts ...string) string {
	path, _ := filepath.Abs(filepath.Join(parts...)) // fails only without a working directory
	return path
}

func peersPython(ctx context.Context) (string, error) {
	return stack.Python(ctx, filepath.Join(peersDir, "requirements.txt"))
}
