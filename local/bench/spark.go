package main

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"

	"github.com/sluice-ml/sluice/local/stack"
)

// standardWorkload has a partition for each core, so that Spark can use them all.
func standardWorkload(records int) workload {
	return workload{records: records, partitions: runtime.NumCPU(), customers: 1000, active: 1000}
}

func (l *lab) spark(ctx context.Context) error {
	for _, q := range []query{tumbling(), hopping(), sessions(), tableJoin(), streamJoin()} {
		w := standardWorkload(l.Records)
		if q.labels {
			w.records /= 2
		}
		// Large batches spread Spark's fixed cost, and the first is not timed.
		const batches = 5
		tuning := sparkTuning{
			batch: w.records / batches, shufflePartitions: runtime.NumCPU(), warmPasses: 3, warmBatches: batches, warmBatch: w.records / batches,
		}
		_, err := l.compare(ctx, q.name+": a backlog of "+rate.format(float64(l.Records))+" records", queryMeasures,
			l.drainAll("sluice, "+q.name, q.inSluice(w)), l.drainAll("Spark, "+q.name, q.inSpark(w, tuning)))
		if err != nil {
			return err
		}
	}
	w := standardWorkload(12_000)
	w.partitions = 1
	// On small batches a second task costs more than it saves.
	tuning := sparkTuning{batch: w.records, shufflePartitions: 1, warmPasses: 2, warmBatches: w.records / 300, warmBatch: 300}
	for _, q := range []query{tumbling(), tableJoin(), streamJoin()} {
		_, err := l.compare(ctx, q.name+": from produce to the updated table at 1,000 records/s", []measure{median, tail},
			l.steadyLast("sluice, steady, "+q.name, q.inSluice(w)), l.steadyLast("Spark, steady, "+q.name, q.inSpark(w, tuning)))
		if err != nil {
			return err
		}
	}
	return nil
}

// steadyLast times an entry's own feed, which comes after its other topics are full.
func (l *lab) steadyLast(name string, e entry) contender {
	e.progress = fmt.Sprintf("SELECT greatest(0, (%s) - %d)", e.progress, e.otherRecords())
	return contender{name, func(ctx context.Context) (figures, error) {
		if err := l.fillAll(ctx, e); err != nil { // Spark warms up on the feed's own topic
			return nil, err
		}
		return l.steady(name, e.job, e.start).run(ctx)
	}}
}

// sparkTuning holds the settings that suit a backlog or a steady stream. The rest are in peers/spark.py.
type sparkTuning struct {
	batch, shufflePartitions int

	// The JVM first runs the query on the workload, untimed, in so many passes of so
	// many batches. It never quite stops compiling, so a run of hours may be quicker.
	warmPasses, warmBatches, warmBatch int
}

const sparkVersion = "4.3.0" // as in peers/spark-requirements.txt

// inSpark is followed by a count that Spark writes after each batch. Its joins
// append straight to the table: that is quickest, though a crash would repeat rows.
func (q query) inSpark(w workload, tuning sparkTuning) entry {
	j, mode, upsert := q.enter(w), "append", ""
	j.progress = "SELECT records FROM progress"
	if q.grouped {
		j.schema += `CREATE TABLE result (window_start timestamp, window_end timestamp, customer text, payments bigint, total bigint, largest int,
			PRIMARY KEY (window_start, customer)) WITH (fillfactor = 70);`
		upsert = `WITH moved AS (DELETE FROM staged RETURNING *) INSERT INTO result TABLE moved ON CONFLICT (window_start, customer)
			DO UPDATE SET payments = excluded.payments, total = excluded.total, largest = excluded.largest`
		if !q.final {
			mode = "update"
		}
	}
	j.schema += "CREATE SCHEMA warm; CREATE TABLE warm.result (LIKE result INCLUDING ALL);"
	for _, schema := range []string{"public", "warm"} {
		j.schema += fmt.Sprintf("CREATE UNLOGGED TABLE %[1]s.staged (LIKE result); CREATE UNLOGGED TABLE %[1]s.progress AS SELECT 0 AS records;", schema)
	}
	j.start = func(ctx context.Context, t *trial) ([]*exec.Cmd, error) {
		connectors, err := stack.Classpath(ctx, "org.apache.spark:spark-sql-kafka-0-10_2.13:"+sparkVersion, "org.postgresql:postgresql:42.7.11")
		if err != nil {
			return nil, err
		}
		env := slices.Concat(q.topics("", w, t.topic), q.topics("WARM_", w, j.topic), []string{
			"QUERY=" + q.spark, "OUTPUT_MODE=" + mode, "UPSERT=" + upsert, fmt.Sprint("EMIT_FINAL=", q.final), "GRACE=" + grace,
			fmt.Sprint("BATCH=", tuning.batch), fmt.Sprint("WARM_BATCH=", tuning.warmBatch), fmt.Sprint("WARM_BATCHES=", tuning.warmBatches),
			fmt.Sprint("WARM_PASSES=", tuning.warmPasses), fmt.Sprint("CORES=", runtime.NumCPU()), fmt.Sprint("SHUFFLE_PARTITIONS=", tuning.shufflePartitions),
			"CONNECTORS=" + connectors, "SPARK_LOCAL_IP=127.0.0.1",
		})
		commands, err := python("spark-requirements.txt", "spark.py", 1, env...)(ctx, t)
		for _, cmd := range commands { // by which Spark's launcher finds its jars
			cmd.Env = append(cmd.Env, "PYSPARK_PYTHON="+cmd.Path)
		}
		return commands, err
	}
	return j
}
