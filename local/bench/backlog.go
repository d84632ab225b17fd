package main

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
)

var backlogMeasures = []measure{rate, cpuPerRecord, memory}

func (l *lab) backlog(ctx context.Context) error {
	for _, partitions := range []int{1, 8} {
		j, processes := irisJob(tutorialFeed(partitions, l.Records)), min(partitions, runtime.NumCPU())
		modelless := j
		modelless.check = wantRows(j.records, targets(), "true")
		contenders := []contender{
			l.drain("sluice", j, sluice(irisPipeline())),
			l.drain("tuned Python", j, tunedPython(processes)),
			l.drain("Quix Streams", j, python("quix-requirements.txt", "quix.py", processes)),
			l.drain("Kafka Connect, no model", modelless, connect(processes)),
			l.withModelServer(func(uri string) contender {
				slow := irisJob(tutorialFeed(partitions, 1500))
				return l.drain("the tutorial's design", slow, python("requirements.txt", "tutorial.py", processes, "MODEL_URI="+uri))
			}),
			l.copyAlone(j),
		}
		title := fmt.Sprintf("A backlog of %s tutorial records; partitions: %d", rate.format(float64(l.Records)), partitions)
		standings, err := l.compare(ctx, title, backlogMeasures, contenders...)
		if err != nil {
			return err
		}
		if partitions == 1 && l.Chart != "" {
			if err := os.WriteFile(l.Chart, chart(standings), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// targets are the iris set's own labels: fifty of each in turn.
func targets() []int {
	labels := make([]int, tutorial.Flowers)
	for i := range labels {
		labels[i] = i / 50
	}
	return labels
}

func (l *lab) memory(ctx context.Context) error {
	var contenders []contender
	for _, records := range []int{l.Records, 10 * l.Records} {
		name := "sluice, " + rate.format(float64(records)) + " records"
		contenders = append(contenders, l.drain(name, irisJob(tutorialFeed(1, records)), sluice(irisPipeline())))
	}
	_, err := l.compare(ctx, "Memory by the length of the backlog", []measure{memory, rate}, contenders...)
	return err
}
