package main

import (
	"context"
	"errors"
	"os"
	"strings"
)

// history shows whether a batch costs more for what came before it. With ten times
// the keys all active, a batch also changes more groups; with a tenth of them
// active at a time it changes as many as before.
func (l *lab) history(ctx context.Context) error {
	for _, q := range []query{tumbling(), hopping(), sessions(), runningTotals(), streamJoin()} {
		base := standardWorkload(l.Records / 5)
		if q.labels {
			base.records /= 2
		}
		long, inTurn, atOnce := base, base, base
		long.records *= 10
		inTurn.customers *= 10
		atOnce.customers, atOnce.active = inTurn.customers, inTurn.customers
		run := func(name string, w workload) contender { return l.drainQuery(name, q, w, q.inSluice(w)) }
		contenders := []contender{run(rate.format(float64(l.Records/5))+" records", base), run("10× the records", long)}
		if !q.labels { // each payment is a key of the join
			contenders = append(contenders, run("10× the keys, in turn", inTurn), run("10× the keys, all active", atOnce))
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
	_, err = l.compare(ctx, "The tutorial's job with tumbling monitors", backlogMeasures, l.drain("no monitor", plain, sluice(irisPipeline())),
		l.drain("class mix", watched, sluice(one)), l.drain("class mix and accuracy", watched, sluice(both)))
	return err
}
