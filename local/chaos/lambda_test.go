//go:build real

package chaos

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/testkit"
)

// lambdaLane plays an MSK trigger to two execution environments of the real bootstrap.
type lambdaLane struct {
	*lane
	environments [2]*emulator.Lambda
	epoch        int64

	// A fault sends how to deliver the next batch.
	mischief chan func(from, to int)
}

func (w *world) newLambdaLane(bootstrap string, share int) *lambdaLane {
	l := &lambdaLane{
		lane:  &lane{world: w, name: "lambda", share: share, partitions: 3},
		epoch: time.Now().UnixMilli(), mischief: make(chan func(from, to int)),
	}
	for i := range l.environments {
		name := fmt.Sprint("lambda-", i)
		var err error
		l.environments[i], err = emulator.Start(w.t.Context(), emulator.Options{
			Dir: w.dir, Command: []string{bootstrap}, Env: append(w.environment(l.name, "scores.sql"), "PGAPPNAME="+name),
			Timeout: 10 * time.Second, Output: openLog(w, name),
		})
		testkit.Must(w.t, err)
		w.t.Cleanup(l.environments[i].Close)
	}
	return l
}

func (l *lambdaLane) event(from, to int) []byte {
	var records []data.Record
	for id := from; id < to; id++ {
		records = append(records, data.Record{
			Topic: l.name, Partition: int32(id % l.partitions), Offset: int64(id / l.partitions), Millis: l.epoch + int64(id/100), Value: value(id),
		})
	}
	return emulator.Event(records)
}

// invoke retries until the function succeeds, as Lambda does.
func (l *lambdaLane) invoke(environment, from, to int) {
	event := l.event(from, to)
	for deadline := time.Now().Add(2 * testkit.Patience); ; time.Sleep(100 * time.Millisecond) {
		_, err := l.environments[environment].Invoke(l.t.Context(), event)
		if err == nil || time.Now().After(deadline) || l.t.Context().Err() != nil {
			l.check(err)
			return
		}
	}
}

func (l *lambdaLane) deliver(from, to int) {
	select {
	case mischief := <-l.mischief:
		mischief(from, to)
	default:
		l.invoke(0, from, to)
	}
}

func (l *lambdaLane) twice(from, to int) {
	var both sync.WaitGroup
	for environment := range l.environments {
		both.Go(func() { l.invoke(environment, from, to) })
	}
	both.Wait()
}

// inHalves is a batch that was stored, yet seen to fail, and so is bisected.
func (l *lambdaLane) inHalves(from, to int) {
	middle := (from + to) / 2
	l.invoke(0, from, (middle+to)/2)
	l.invoke(1, from, middle)
	l.invoke(0, middle, to)
}

func (l *lambdaLane) outOfOrder(from, to int) {
	third := (to - from) / 3
	l.invoke(1, to-third, to)
	l.invoke(0, from, from+third)
	l.invoke(1, from+third, to-third)
}

// killed ends the function as its rows reach the database.
func (l *lambdaLane) killed(from, to int) {
	l.proxy.onCopy("lambda-0", func() { _ = l.environments[0].Signal(syscall.SIGKILL) })
	l.invoke(0, from, to)
}
