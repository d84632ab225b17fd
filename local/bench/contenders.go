package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/examples/iris"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// irisPipeline is the tutorial's pipeline file.
func irisPipeline() string {
	text, _ := iris.Files.ReadFile("pipeline.sql") // embedded
	return string(text)
}

// sluice runs a pipeline with default settings, on the trial's topic in place of the tutorial's.
func sluice(pipeline string, env ...string) starter {
	return func(ctx context.Context, t *trial) ([]*exec.Cmd, error) {
		file, err := t.file(".sql", []byte(strings.ReplaceAll(pipeline, tutorial.Topic, t.topic)))
		env := append([]string{"MODEL_URI=" + absolute(irisDir, "iris.onnx")}, env...)
		return []*exec.Cmd{t.command(ctx, env, absolute(sluiceBinary), "run", "-f", file)}, err
	}
}

// python runs that many processes of a script in peers.
func python(requirements, script string, processes int, env ...string) starter {
	return func(ctx context.Context, t *trial) (commands []*exec.Cmd, err error) {
		interpreter, err := stack.Python(ctx, filepath.Join(peersDir, requirements))
		for range processes {
			commands = append(commands, t.command(ctx, env, interpreter, absolute(peersDir, script)))
		}
		return commands, err
	}
}

func tunedPython(processes int, env ...string) starter {
	return python("requirements.txt", "tuned.py", processes, env...)
}

// connect runs Debezium's JDBC sink in a standalone worker. It has no model, so
// it stores the record's own target.
func connect(tasks int) starter {
	return func(ctx context.Context, t *trial) ([]*exec.Cmd, error) {
		classpath, err := stack.Classpath(ctx, "org.apache.kafka:connect-runtime:4.1.2", "org.apache.kafka:connect-json:4.1.2",
			"org.apache.kafka:connect-transforms:4.1.2", "org.slf4j:slf4j-simple:1.7.36", "io.debezium:debezium-connector-jdbc:3.5.0.Final")
		if err != nil {
			return nil, err
		}
		port, err := stack.FreePort()
		if err != nil {
			return nil, err
		}
		database := t.conn.Config()
		fill := strings.NewReplacer("$BROKERS", t.kafka.Addr(), "$LISTEN", stack.Loopback(port), "$NAME", t.group, "$TOPIC", t.topic,
			"$TASKS", fmt.Sprint(tasks), "$DATABASE", t.postgres.Addr()+"/"+database.Database, "$USER", database.User, "$PASSWORD", database.Password)
		args := []string{"-Xmx2g", "-XX:+UseParallelGC", "-Duser.timezone=UTC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", classpath, "org.apache.kafka.connect.cli.ConnectStandalone"}
		for _, name := range []string{"connect-worker.properties", "connect-sink.properties"} {
			template, err := os.ReadFile(filepath.Join(peersDir, name))
			if err != nil {
				return nil, err
			}
			file, err := t.file(".properties", []byte(fill.Replace(string(template))))
			if err != nil {
				return nil, err
			}
			args = append(args, file)
		}
		return []*exec.Cmd{t.command(ctx, nil, "java", args...)}, nil
	}
}

// copyAlone is the ceiling: finished rows by binary COPY on one connection, with no broker and no model.
func (l *lab) copyAlone(j job) contender {
	const batch = 20_000
	return contender{"COPY alone", func(ctx context.Context) (f figures, err error) {
		rows := make([][]any, j.records)
		for i := range rows {
			rows[i] = []any{tutorial.Time(i), int32(tutorial.Class(i))}
		}
		err = l.withTrial(ctx, "", j.schema, func(t *trial) error {
			began := time.Now()
			for from := 0; from < len(rows); from += batch {
				source := pgx.CopyFromRows(rows[from:min(from+batch, len(rows))])
				if _, err := t.conn.CopyFrom(ctx, pgx.Identifier{"iris_prediction"}, []string{"timestamp", "iris_class"}, source); err != nil {
					return err
				}
			}
			f = figures{rate: float64(len(rows)) / time.Since(began).Seconds()}
			return j.check(ctx, t)
		})
		return f, err
	}}
}
