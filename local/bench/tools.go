package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

// jsonLines is a file of the tutorial's first records.
func jsonLines(records int) (lines []byte) {
	for i := range records {
		lines = append(append(lines, tutorial.Record(i)...), '\n')
	}
	return lines
}

// timeCommand runs a command to its end, start-up included, and returns what it printed.
func timeCommand(cmd *exec.Cmd, records int) (figures, []byte, error) {
	var said bytes.Buffer
	cmd.Stderr = &said
	began := time.Now()
	printed, err := cmd.Output()
	if err != nil {
		return nil, nil, fmt.Errorf("%w\n%s", err, &said)
	}
	took := time.Since(began).Seconds()
	return figures{wallTime: took * 1000, rate: float64(records) / took}, printed, nil
}

func (l *lab) invoke(ctx context.Context) error {
	var contenders []contender
	for _, records := range []int{3, 10_000, l.Records / 2} {
		file, err := l.file(".jsonl", jsonLines(records))
		if err != nil {
			return err
		}
		contenders = append(contenders, contender{rate.format(float64(records)) + " records", func(ctx context.Context) (figures, error) {
			cmd := exec.CommandContext(ctx, sluiceBinary, "invoke", "-f", filepath.Join(irisDir, "pipeline.sql"), "--database=", file)
			f, printed, err := timeCommand(cmd, records)
			if rows := bytes.Count(printed, []byte(`"iris_class"`)); err == nil && rows != records {
				err = fmt.Errorf("it printed %d rows", rows)
			}
			return f, err
		}})
	}
	_, err := l.compare(ctx, "sluice invoke, start-up included", []measure{wallTime, rate}, contenders...)
	return err
}

func (l *lab) tools(ctx context.Context) error {
	interpreter, err := peersPython(ctx)
	if err != nil {
		return err
	}
	for _, records := range []int{1000, l.Records / 5} {
		lines := jsonLines(records)
		input, err := l.file(".jsonl", lines)
		if err != nil {
			return err
		}
		brokers, count := l.kafka.Addr(), fmt.Sprint(records)
		// Each tool reads back what it wrote, which checks both.
		roundTrip := func(name string, produce, consume func(topic string) []string) contender {
			return contender{name, func(ctx context.Context) (figures, error) {
				topic, f := l.unique("tools"), figures{}
				if err := stack.CreateTopic(ctx, brokers, topic, 1); err != nil {
					return nil, err
				}
				for i, args := range [][]string{produce(topic), consume(topic)} {
					timed, _, err := timeCommand(exec.CommandContext(ctx, args[0], args[1:]...), records)
					if err != nil {
						return nil, err
					}
					f[[]measure{produceRate, consumeRate}[i]] = timed[rate]
				}
				return f, sameFile(filepath.Join(l.dir, topic+"*"), lines)
			}}
		}
		script := filepath.Join(peersDir, "tools.py")
		_, err = l.compare(ctx, rate.format(float64(records))+" lines to a topic and back, start-up included", []measure{produceRate, consumeRate},
			roundTrip("sluice",
				func(topic string) []string {
					return []string{sluiceBinary, "produce", "--brokers", brokers, "-t", topic, input}
				},
				func(topic string) []string {
					return []string{sluiceBinary, "consume", "--brokers", brokers, "-t", topic, "--from", "earliest", "-n", count, "-o", l.dir}
				}),
			roundTrip("kafka-python",
				func(topic string) []string {
					return []string{interpreter, script, "produce", brokers, topic, input, count}
				},
				func(topic string) []string {
					return []string{interpreter, script, "consume", brokers, topic, filepath.Join(l.dir, topic), count}
				}))
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	produceRate = measure{"produced/s", 0, true}
	consumeRate = measure{"consumed/s", 0, true}
)

func sameFile(pattern string, want []byte) error {
	files, _ := filepath.Glob(pattern) // the pattern is valid
	if len(files) != 1 {
		return fmt.Errorf("%d files match %s", len(files), pattern)
	}
	got, err := os.ReadFile(files[0])
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s differs from what was produced", files[0])
	}
	return err
}
