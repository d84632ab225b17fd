package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sluice-ml/sluice/local/stack"
)

// starter returns the commands of a contender, which run until they are ended.
type starter func(context.Context, *trial) ([]*exec.Cmd, error)

// running is a contender's processes.
type running struct {
	processes []*stack.Process
	log       string
}

func (t *trial) start(ctx context.Context, start starter) (*running, error) {
	commands, err := start(ctx, t)
	if err != nil {
		return nil, err
	}
	r := &running{log: filepath.Join(t.dir, t.unique("log"))}
	log, err := os.Create(r.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	for _, cmd := range commands {
		cmd.Stdout, cmd.Stderr = log, log
		process, err := stack.Start(cmd)
		if err != nil {
			r.stop()
			return nil, err
		}
		r.processes = append(r.processes, process)
	}
	return r, nil
}

func (r *running) stop() {
	for _, process := range r.processes {
		_ = process.Stop(syscall.SIGTERM) // most peers die of it
	}
}

// explain adds the end of the contender's log to an error.
func (r *running) explain(err error) error {
	said, _ := os.ReadFile(r.log)
	return fmt.Errorf("%w\n%s", err, said[max(0, len(said)-3000):])
}

// usage sums the CPU time and the peak resident memory of the processes and their children.
func (r *running) usage() (cpu time.Duration, peakBytes uint64) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		stat, err := proc.Stat()
		if err != nil || !slices.ContainsFunc(r.processes, func(p *stack.Process) bool { return p.PID() == stat.PGRP }) {
			continue
		}
		status, _ := proc.NewStatus()
		cpu, peakBytes = cpu+time.Duration(stat.CPUTime()*float64(time.Second)), peakBytes+status.VmHWM
	}
	return cpu, peakBytes
}

// How long a contender may go without a commit. Before its first, a JVM warms up.
const (
	patience      = 90 * time.Second
	startPatience = 10 * time.Minute
)

// follow polls a job's progress, reporting each change, until that many records are committed.
func (t *trial) follow(ctx context.Context, r *running, j job, until int, every time.Duration, seen func(done int, at time.Time)) error {
	for last, changed := 0, time.Now(); ; time.Sleep(every) {
		var done int
		if err := t.conn.QueryRow(ctx, j.progress).Scan(&done); err != nil {
			return err
		}
		now, finished := time.Now(), done >= until
		if finished && j.finished != "" {
			if err := t.conn.QueryRow(ctx, j.finished).Scan(&finished); err != nil {
				return err
			}
		}
		if done != last || finished {
			last, changed = done, now
			seen(done, now)
		}
		if finished {
			return nil
		}
		for _, process := range r.processes {
			select {
			case <-process.Done():
				return r.explain(errors.New("it exited"))
			default:
			}
		}
		if waited := time.Since(changed); waited > startPatience || done > 0 && waited > patience {
			return r.explain(fmt.Errorf("it is stuck at %d records", done))
		}
	}
}

// drain measures a contender on a backlog, from its first commit to its last, so
// that nobody pays for starting an interpreter or a JVM.
func (l *lab) drain(name string, j job, start starter) contender {
	return contender{name, func(ctx context.Context) (f figures, err error) {
		if err := l.fill(ctx, j.feed); err != nil {
			return nil, err
		}
		err = l.withTrial(ctx, j.topic, j.schema, func(t *trial) (err error) {
			f, err = t.drain(ctx, j, start)
			return err
		})
		return f, err
	}}
}

func (t *trial) drain(ctx context.Context, j job, start starter) (figures, error) {
	r, err := t.start(ctx, start)
	if err != nil {
		return nil, err
	}
	defer r.stop()
	var (
		first, last time.Time
		head        int
		headCPU     time.Duration
	)
	err = t.follow(ctx, r, j, j.records, 10*time.Millisecond, func(done int, at time.Time) {
		if last = at; first.IsZero() {
			first, head = at, done
			headCPU, _ = r.usage()
		}
	})
	if err != nil {
		return nil, err
	}
	if head >= j.records {
		return nil, errors.New("the backlog went in one commit: raise --records")
	}
	cpu, peak := r.usage()
	r.stop()
	timed := float64(j.records - head)
	return figures{
		rate: timed / last.Sub(first).Seconds(), cpuPerRecord: float64((cpu - headCPU).Microseconds()) / timed, memory: float64(peak) / 1e6,
	}, j.check(ctx, t)
}
