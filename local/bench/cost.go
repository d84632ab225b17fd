package main

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/procfs"
)

// PostgreSQL does sluice's relational work and holds its state, so it is counted too.
var (
	totalCPU       = measure{"µs CPU with PostgreSQL's", 2, false}
	databaseMemory = measure{"PostgreSQL's MB", 0, false}
	batchRows      = measure{"records a batch", 0, true}

	queryMeasures = []measure{rate, cpuPerRecord, totalCPU, memory, databaseMemory}
)

// A sample is what had been done and spent at a commit.
type sample struct {
	done          int
	at            time.Time
	own, database time.Duration
}

// An entry is a job, the topics that it reads beside its feed, and who does it.
type entry struct {
	job
	others []feed
	start  starter
}

func (e entry) otherRecords() (records int) {
	for _, f := range e.others {
		records += f.records
	}
	return records
}

func (l *lab) fillAll(ctx context.Context, e entry) error {
	err := l.fill(ctx, e.feed)
	for _, f := range e.others {
		err = errors.Join(err, l.fill(ctx, f))
	}
	return err
}

// drainAll is drain for several topics, and with PostgreSQL's share of the cost.
func (l *lab) drainAll(name string, e entry) contender {
	return contender{name, func(ctx context.Context) (f figures, err error) {
		if err := l.fillAll(ctx, e); err != nil {
			return nil, err
		}
		err = l.withTrial(ctx, e.topic, e.schema, func(t *trial) (err error) {
			if f, err = t.drainAll(ctx, e); err != nil {
				return err
			}
			return e.check(ctx, t)
		})
		return f, err
	}}
}

func (t *trial) drainAll(ctx context.Context, e entry) (figures, error) {
	records := e.records + e.otherRecords()
	r, err := t.start(ctx, e.start)
	if err != nil {
		return nil, err
	}
	defer r.stop()
	var first, last sample
	var middleBatch int
	err = t.follow(ctx, r, e.job, records, 10*time.Millisecond, func(done int, at time.Time) {
		if last.done < records/2 {
			middleBatch = done - last.done
		}
		if last = (sample{done: done, at: at}); first.done == 0 {
			first = last
			first.own, _ = r.usage()
			first.database, _ = t.databaseUsage()
		}
	})
	if err != nil {
		return nil, err
	}
	if first.done == last.done {
		return nil, errors.New("the backlog went in one commit: raise --records")
	}
	var peak, resident uint64
	last.own, peak = r.usage()
	last.database, resident = t.databaseUsage()
	// A JVM's child is counted with all its parent's memory for the instant before it execs.
	for range 3 {
		time.Sleep(100 * time.Millisecond)
		_, again := r.usage()
		peak = min(peak, again)
	}
	timed := float64(last.done - first.done)
	own, database := float64((last.own - first.own).Microseconds()), float64((last.database - first.database).Microseconds())
	return figures{
		rate: timed / last.at.Sub(first.at).Seconds(), cpuPerRecord: own / timed, totalCPU: (own + database) / timed,
		memory: float64(peak) / 1e6, databaseMemory: float64(resident) / 1e6, batchRows: float64(middleBatch),
	}, nil
}

// databaseUsage sums the CPU time of PostgreSQL's processes, past and present, and
// the memory that they hold now. The session that polls is left out.
func (t *trial) databaseUsage() (cpu time.Duration, bytes uint64) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		stat, err := proc.Stat()
		if err != nil || stat.PID != t.postgres.PID() && stat.PPID != t.postgres.PID() || stat.PID == int(t.conn.PgConn().PID()) {
			continue
		}
		stat.UTime, stat.STime = stat.UTime+uint(stat.CUTime), stat.STime+uint(stat.CSTime)
		mapped, _ := proc.ProcSMapsRollup()
		cpu, bytes = cpu+time.Duration(stat.CPUTime()*float64(time.Second)), bytes+mapped.Pss
	}
	return cpu, bytes
}
