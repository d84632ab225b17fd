package kafka_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

func (r *rig) addPartitions(count int32) {
	r.t.Helper()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: r.options.Topics[0], Count: count}}
	response, err := request.RequestWith(r.t.Context(), r.client())
	testkit.Must(r.t, err)
	testkit.Must(r.t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

func (r *rig) recreate() {
	r.t.Helper()
	testkit.Must(r.t, r.broker.DeleteTopic(topic))
	testkit.Must(r.t, r.broker.CreateTopic(topic, 1, nil))
}

func (r *rig) transact(client *kgo.Client, from, to int, end kgo.TransactionEndTry) {
	r.t.Helper()
	testkit.Must(r.t, client.BeginTransaction())
	for n := from; n < to; n++ {
		testkit.Must(r.t, client.ProduceSync(r.t.Context(), &kgo.Record{Topic: r.options.Topics[0], Value: number(n)}).FirstErr())
	}
	testkit.Must(r.t, client.EndTransaction(r.t.Context(), end))
}

// storeAsLambda stores what the topic holds with no spans, and so with no topic id.
func (r *rig) storeAsLambda() {
	r.t.Helper()
	testkit.Must(r.t, kafka.Tail(r.t.Context(), r.settings, r.options.Topics, kafka.TailOptions{ToEnd: true}, func(records []data.Record) error {
		_, err := r.options.Handle(r.t.Context(), data.Event{Records: records})
		return err
	}))
}

func (r *rig) expectProgress(want string) {
	r.t.Helper()
	var got string
	testkit.Must(r.t, r.connect().QueryRow(r.t.Context(), `SELECT string_agg(int8range(start_offset, end_offset)::text, ' ') FROM sluice.progress`).Scan(&got))
	if got != want {
		r.t.Errorf("progress is %s, want %s", got, want)
	}
}

func TestATopicMadeAgainIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]func(*rig){"after the loop": (*rig).drain, "after Lambda": (*rig).storeAsLambda} {
		for want, end := range map[string]int{"[0,130)": 130, "[0,200)": 200, "[0,500)": 500} { // shorter, as long and longer
			t.Run(name+want, func(t *testing.T) {
				r := newRig(t, 1)
				r.produce(0, 100)
				first(r)
				r.recreate()
				r.produce(100, end)
				r.drain()
				r.drain()
				r.expect(want)
			})
		}
	}
}

func TestLambdaSkipsNothingOfATopicMadeAgain(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	r.drain()
	for _, numbers := range [][2]int{{100, 130}, {130, 400}} { // after the loop, then after itself
		r.recreate()
		r.produce(numbers[0], numbers[1])
		r.storeAsLambda()
		r.storeAsLambda()
	}
	r.drain()
	r.expect("[0,400)")
}

func TestTheLoopCarriesOnFromLambda(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	r.storeAsLambda()
	r.produce(100, 200)
	r.drain()
	r.expect("[0,200)")
}

// The client finds the new topic long enough, and carries on at its old offset.
func TestATopicMadeAgainUnderARunningLoop(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	r.start()
	r.await(100)
	r.recreate()
	r.produce(100, 1000)
	r.await(1000)
	r.expect("[0,1000)")
}

func TestRetentionPastUnreadRecordsStopsTheLoop(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	testkit.Must(t, r.broker.DeleteRecords(topic, 0, 20)) // before the pipeline began: no loss
	r.drain()
	r.produce(100, 200)
	testkit.Must(t, r.broker.DeleteRecords(topic, 0, 150))
	r.expectStop("offsets 100 to 149 of events-0", "--accept-loss")

	r.settings.AcceptLoss = true
	r.drain()
	r.settings.AcceptLoss = false
	r.drain()
	r.expect("[20,100) [150,200)")
	r.expectProgress("[0,200)")
}

func TestALogThatLostItsTailStopsTheLoop(t *testing.T) {
	t.Parallel()
	for want, end := range map[string]int{"[0,110)": 110, "[0,300)": 300} { // still shorter, and grown past the position
		t.Run(want, func(t *testing.T) {
			disk, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
			r := newRig(t, 1, kfake.DataDir(disk))
			restart := func(dir string) {
				r.broker = testkit.Cluster(t, kfake.DataDir(dir))
				r.settings.Brokers = r.broker.Addr()
			}
			r.produce(0, 50)
			r.broker.Close()
			testkit.Must(t, os.CopyFS(backup, os.DirFS(disk)))
			restart(disk)
			r.produce(50, 100)
			r.drain()

			restart(backup)
			r.produce(100, end)
			r.expectStop("lost the end of events-0", "--accept-loss")
			r.settings.AcceptLoss = true
			r.drain()
			r.expect(want)
		})
	}
}

func TestTransactionsLeaveOneRangeAndNoAbortedRecord(t *testing.T) { testTransactions(newRig(t, 1)) }

func testTransactions(r *rig) {
	client := r.client(kgo.TransactionalID("writer"))
	r.transact(client, 0, 10, kgo.TryCommit)
	r.transact(client, 10, 20, kgo.TryAbort)
	r.transact(client, 20, 30, kgo.TryCommit)
	r.transact(client, 30, 40, kgo.TryAbort)
	testkit.Eventually(r.t, "the last marker", func() bool {
		offsets, err := kafka.Offsets(r.t.Context(), r.settings, r.options.Topics)
		return err == nil && offsets[0].End == 44
	})
	r.drain()
	r.drain()
	r.expect("[0,10) [20,30)")
	r.expectProgress("[0,44)")
}

func TestCompactionLeavesOneRange(t *testing.T) {
	r := newRig(t, 1)
	testkit.Must(t, r.broker.DeleteTopic(topic))
	testkit.Must(t, r.broker.CreateTopic(topic, 1, map[string]string{"cleanup.policy": "compact"}))
	client := r.client()
	for n, key := range "abcbbdcde" {
		testkit.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte{byte(key)}, Value: number(n)}).FirstErr())
	}
	r.broker.Compact()
	r.drain()
	r.expect("[0,1) [4,5) [6,9)")
	r.expectProgress("[0,9)")
}

func TestAnAddedPartitionIsPickedUp(t *testing.T) {
	r := newRig(t, 1)
	r.settings.Properties = []string{"topic.metadata.refresh.interval.ms=300"}
	r.produce(0, 10)
	r.start()
	r.await(10)
	r.addPartitions(3)
	r.produce(10, 100)
	r.await(100)
	r.expect("[0,100)")
}

const restore = `DELETE FROM seen WHERE n >= 60; UPDATE sluice.progress SET end_offset = 60`

func TestARestoredDatabaseIsFilledAgain(t *testing.T) {
	t.Parallel()
	t.Run("stopped", func(t *testing.T) {
		r := newRig(t, 1)
		r.produce(0, 100)
		r.drain()
		r.exec(restore)
		r.drain()
		r.expect("[0,100)")
	})
	t.Run("running, with no failed write", func(t *testing.T) {
		r := newRig(t, 1)
		r.produce(0, 100)
		r.start()
		r.await(100)
		r.exec(restore)
		r.produce(100, 120)
		r.await(120)
		r.expect("[0,120)")
	})
}

func TestANewDatabaseDoesNotTrustThePipelinesOwnGroupOffsets(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	r.drain()
	fresh := rigOn(t, r.settings.Brokers, topic)
	fresh.drain()
	fresh.expect("[0,100)")
}

func TestSpansJoinUp(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 3000)
	var position int64
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		if event.After != nil {
			testkit.Must(t, event.After(ctx))
		}
		if span := event.Spans[0]; span.From != position || span.TopicID == "" {
			t.Errorf("after offset %d comes %+v", position, span)
		}
		position = event.Spans[0].To
		return handle(ctx, event)
	})
	r.drain()
	if position != 3000 {
		t.Errorf("the spans end at %d, want 3000", position)
	}
}
