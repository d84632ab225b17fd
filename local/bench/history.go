package main

import (
	"context"
	"errors"
	"os"
	"strings"
)

// history shows whether a batch costs more for what came before it. Where ten times
// the keys take turns over the long run, a batch changes as many groups as in the
// short one. Where all are active it changes more, and so has more to write.
func (l *lab) history(ctx context.Context) error {
	for _, q := range []query{tumbling(), hopping(), sessions(), runningTotals(), streamJoin()} {
		base := standardWorkload(l.Records / 5)
		if q.labels {
			base.records /= 2
		}
		long, atOnce := base, base
		long.records *= 10
		atOnce.customers, atOnce.active = 10*base.customers, 10*base.active
		inTurn := long
		inTurn.customers *= 10
		run := func(name string, w workload) contender { return l.drainAll(name, q.inSluice(w)) }
		contenders := []contender{run(rate.format(float64(l.Records/5))+" records", base), run("10× the records", long)}
		if !q.labels { // each payment is a key of the join
			contenders = append(contenders, run("10× the records, 10× the keys in turn", inTurn), run("10× the keys, all active", atOnce))
		}
		if _, err := l.compare(ctx, q.name, []measure{totalCPU, rate, batchRows, memory}, contenders...); err != nil {
			return err
		}
	}
	return l.monitors(ctx)
}

// monitors shows what watching the model costs the main job.
func (l *lab) monitors(ctx context.Context) error {
	file, err := os.ReadFile("local/examples/monitoring/pipeline.sql")
	if err != nil {
		return err
	}
	both := string(file)
	one, _, found := strings.Cut(both, "CREATE TABLE iris_accuracy")
	if !found {
		return errors.New("the monitoring example has no table iris_accuracy")
	}
	plain := irisJob(tutorialFeed(1, l.Records))
	watched := plain
	watched.check = func(ctx context.Context, t *trial) error {
		return errors.Join(plain.check(ctx, t), wantSame(ctx, t.conn, "SELECT minute, iris_class, predictions FROM iris_class_mix",
			"SELECT date_trunc('minute', timestamp), iris_class, count(*) FROM iris_prediction GROUP BY 1, 2"))
	}
	run := func(name string, j job, pipeline string) contender {
		return l.drainAll(name, entry{job: j, start: sluice(pipeline)})
	}
	_, err = l.compare(ctx, "The tutorial's job with tumbling monitors", queryMeasures,
		run("no monitor", plain, irisPipeline()), run("class mix", watched, one), run("class mix and accuracy", watched, both))
	return err
}
