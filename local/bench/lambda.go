package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

var coldStart = measure{"cold start ms", 0, false}

func (l *lab) lambda(ctx context.Context) error {
	dir := filepath.Join(l.dir, "lambda")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := emulator.Package(ctx, "bin/bootstrap", filepath.Join(irisDir, "pipeline.sql"), dir); err != nil {
		return err
	}
	interpreter, err := peersPython(ctx)
	if err != nil {
		return err
	}
	handler := emulator.Options{Dir: absolute(peersDir), Command: []string{interpreter, "-B", "-m", "awslambdaric", "handler.handle"}}
	idle := emulator.Options{Dir: l.dir, Command: []string{filepath.Join(l.dir, "idle")}}
	if said, err := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", idle.Command[0], "./"+peersDir+"/idle").CombinedOutput(); err != nil {
		return fmt.Errorf("build the idle function: %w\n%s", err, said)
	}
	fullEvent := 100 * emulator.MaxEventBytes / len(mskEvent(l.Records, l.Records+101))
	for _, size := range []struct {
		title           string
		records, events int
	}{{"100 records", 100, l.Records / 1000}, {"6 MB", fullEvent, l.Records / 25_000}} {
		var events [][]byte
		for i := range size.events {
			events = append(events, mskEvent(i*size.records, (i+1)*size.records))
		}
		j := irisJob(tutorialFeed(1, size.records*size.events))
		nothing := j
		nothing.check = wantRows(0, irisClasses(), "true")
		_, err := l.compare(ctx, "Lambda under the Runtime Interface Emulator, events of "+size.title, []measure{rate, cpuPerRecord, coldStart},
			l.invoked("sluice", j, events, emulator.Options{Dir: dir}), l.invoked("tuned Python", j, events, handler),
			l.invoked("a function that does nothing", nothing, events, idle))
		if err != nil {
			return err
		}
	}
	return nil
}

func mskEvent(from, to int) []byte {
	var records []data.Record
	for i := from; i < to; i++ {
		records = append(records, data.Record{Topic: tutorial.Topic, Offset: int64(i), Millis: tutorial.Time(i).UnixMilli(), Value: tutorial.Record(i)})
	}
	return emulator.Event(records)
}

// invoked sends events one after another. A first environment takes the first
// event, so that the cold start which is timed finds the database set up.
func (l *lab) invoked(name string, j job, events [][]byte, options emulator.Options) contender {
	return contender{name, func(ctx context.Context) (figures, error) {
		f := figures{}
		return f, l.withTrial(ctx, tutorial.Topic, j.schema, func(t *trial) error {
			options.Env = t.env()
			if _, _, _, err := invokeAll(ctx, options, events[:1]); err != nil {
				return err
			}
			start, took, cpu, err := invokeAll(ctx, options, events[1:])
			if err != nil {
				return err
			}
			timed := float64(j.records - j.records/len(events))
			f[coldStart], f[rate], f[cpuPerRecord] = start.Seconds()*1000, timed/took.Seconds(), cpu*1e6/timed
			return j.check(ctx, t)
		})
	}}
}

// invokeAll starts an environment with an empty event, and then sends the others.
func invokeAll(ctx context.Context, options emulator.Options, events [][]byte) (start, took time.Duration, cpuSeconds float64, err error) {
	function, err := emulator.Start(ctx, options)
	if err != nil {
		return 0, 0, 0, err
	}
	defer function.Close()
	cpu := func() float64 {
		pid, _ := function.PID()
		proc, _ := procfs.NewProc(pid)
		stat, _ := proc.Stat()
		return stat.CPUTime()
	}
	began := time.Now()
	if _, err := function.Invoke(ctx, []byte(emulator.Tick)); err != nil {
		return 0, 0, 0, err
	}
	start, idle, began := time.Since(began), cpu(), time.Now()
	for _, event := range events {
		if _, err := function.Invoke(ctx, event); err != nil {
			return 0, 0, 0, err
		}
	}
	return start, time.Since(began), cpu() - idle, nil
}
