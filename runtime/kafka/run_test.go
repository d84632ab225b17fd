package kafka_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

var protocols = map[string][]string{
	"classic":     nil,
	"cooperative": {"partition.assignment.strategy=cooperative-sticky"},
	"consumer":    {"group.protocol=consumer"},
}

func (r *rig) commitAsAnother(offset int64) {
	r.t.Helper()
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, TopicID: r.broker.TopicInfo(topic).TopicID,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}
	_, err := request.RequestWith(r.t.Context(), r.client())
	testkit.Must(r.t, err)
}

func (r *rig) groupOffset() int64 { return r.broker.GroupInfo(group).Commits[topic][0].Offset }

func TestDrainStoresEachPartitionInOrder(t *testing.T) {
	t.Parallel()
	addr := testkit.Broker(t, kfake.SeedTopics(3, "a", "b"))
	r := rigOn(t, addr, "b", "a")
	r.produce(0, 30_000)
	r.drain()
	testkit.Must(t, tutorial.ProduceValues(t.Context(), addr, "a", 30_000, 60_000, number))
	r.drain()
	r.drain()
	r.expect("[0,60000)")

	var disordered, ranges int
	testkit.Must(t, r.connect().QueryRow(t.Context(), `
		SELECT count(*), (SELECT count(*) FROM sluice.progress)
		FROM (SELECT n < lag(n) OVER (PARTITION BY part ORDER BY id) AS back FROM seen) AS s WHERE back`).Scan(&disordered, &ranges))
	if disordered != 0 || ranges != 6 {
		t.Errorf("%d rows out of order and %d ranges of progress, want 0 and 6", disordered, ranges)
	}
}

func TestTakesOverFromTheGroupsOffsets(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 100)
	r.commitAsAnother(40)
	r.drain()
	r.expect("[40,100)")
	if got := r.groupOffset(); got != 100 {
		t.Errorf("the group's offset is %d, want 100", got)
	}

	r.produce(100, 120)
	r.commitAsAnother(110) // stored progress now wins
	r.drain()
	r.expect("[40,120)")
}

func TestFromLatestStillReadsAnAddedPartitionWhole(t *testing.T) {
	r := newRig(t, 2)
	r.settings.From = "latest"
	r.produce(0, 100)
	r.drain()
	r.addPartitions(3)
	r.produce(100, 160)
	r.drain()
	r.expect("[100,160)")
}

func TestWaitsForTheBrokerAndTheTopic(t *testing.T) {
	t.Parallel()
	addr := testkit.FreeAddr(t)
	r := rigOn(t, addr, topic)
	r.start()
	r.awaitLog("Connection refused")
	_, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	testkit.Broker(t, kfake.Ports(number))
	r.awaitLog("does not exist")
	r.produce(0, 10)
	r.await(10)
	r.expect("[0,10)")
}

func TestLeadersMoveBetweenBrokers(t *testing.T) {
	r := newRig(t, 6, kfake.NumBrokers(3))
	r.start()
	for end := 1000; end <= 3000; end += 1000 {
		r.produce(end-1000, end)
		r.broker.ShufflePartitionLeaders()
		r.await(end)
	}
	r.expect("[0,3000)")
}

func TestAFailedBatchIsReadAgain(t *testing.T) {
	r := newRig(t, 2)
	r.produce(0, 5000)
	var calls atomic.Int32
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		switch calls.Add(1) {
		case 3:
			return data.Result{}, errors.New("before the commit")
		case 7:
			_, _ = handle(ctx, event)
			return data.Result{}, errors.New("after the commit")
		}
		return handle(ctx, event)
	})
	r.drain()
	r.expect("[0,5000)")
	r.awaitLog("before the commit")
}

func TestAPermanentErrorStopsTheLoopAndMovesNoOffset(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 1000)
	r.options.Handle = func(context.Context, data.Event) (data.Result, error) {
		return data.Result{}, data.Permanentf("mend it")
	}
	r.expectStop("mend it")
	if got := r.groupOffset(); got != 0 {
		t.Errorf("the group's offset is %d, want 0", got)
	}
}

func TestStoppingFinishesTheBatchUnderWay(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 5)
	ctx, stop := context.WithCancel(t.Context())
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		stop()
		return handle(ctx, event)
	})
	testkit.Must(t, kafka.Run(ctx, r.settings, r.options))
	if offset := r.groupOffset(); offset == 0 {
		t.Error("the batch was not committed")
	} else {
		r.expect("[0," + strconv.FormatInt(offset, 10) + ")")
	}
}

func TestStopsWhileTheCoordinatorIsDown(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 10)
	stop := r.start()
	r.await(10)
	r.broker.Close()
	r.awaitLog("Connection refused")
	stop()
	r.awaitLog("leaving without it")
}

func TestAnOutageIsNotAStormOfConnections(t *testing.T) {
	r := newRig(t, 1)
	r.settings.Properties = []string{"debug=broker"}
	r.produce(0, 10)
	r.start()
	r.await(10)
	r.broker.Close()
	time.Sleep(4 * time.Second)
	if tries := strings.Count(r.logs.String(), "Connecting to"); tries < 3 || tries > 1000 {
		t.Errorf("%d connections were tried", tries)
	}
}

func TestWorkersShareAndHandOverPartitions(t *testing.T) {
	t.Parallel()
	for name, properties := range protocols {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 4, kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "200"}))
			r.settings.Properties = properties
			r.produce(0, 100)
			stopFirst := r.start()
			r.await(100)

			var second atomic.Int64
			r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
				second.Add(int64(len(event.Records)))
				return handle(ctx, event)
			})
			r.start()
			end := 100
			testkit.Eventually(t, "the second worker's first record", func() bool {
				r.produce(end, end+8)
				end += 8
				return second.Load() > 0
			})
			stopFirst()
			r.produce(end, end+100)
			r.await(end + 100)
			r.expect("[0," + strconv.Itoa(end+100) + ")")
		})
	}
}

func TestAnOutageLongerThanThePollIntervalKeepsTheMembership(t *testing.T) {
	r := newRig(t, 1, kfake.GroupMinSessionTimeout(time.Second))
	r.settings.Properties = []string{"session.timeout.ms=3000", "max.poll.interval.ms=3000", "heartbeat.interval.ms=100"}
	r.produce(0, 100)
	var heartbeat, leaves atomic.Int64
	r.broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch kmsg.Key(request.Key()) {
		case kmsg.Heartbeat:
			heartbeat.Store(time.Now().UnixMilli())
		case kmsg.LeaveGroup:
			leaves.Add(1)
		}
		return nil, nil, false
	})
	began, mended := make(chan int64, 1000), make(chan struct{})
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		began <- time.Now().UnixMilli()
		<-mended
		return handle(ctx, event)
	})
	r.start()
	overdue := <-began + 3600
	testkit.Eventually(t, "a heartbeat after the interval", func() bool { return heartbeat.Load() > overdue || leaves.Load() > 0 })
	close(mended)
	r.await(100)
	r.expect("[0,100)")
	if leaves.Load() > 0 {
		t.Error("the worker left the group")
	}
}

func TestAMemberThatIsThrownOutJoinsAnew(t *testing.T) {
	r := newRig(t, 1, kfake.BrokerConfigs(map[string]string{
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.session.timeout.ms": "2000",
	}))
	r.settings.Properties = protocols["consumer"]
	r.produce(0, 10)
	r.start()
	r.await(10)
	r.broker.ControlKey(int16(kmsg.ConsumerGroupHeartbeat), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.ConsumerGroupHeartbeatResponse{Version: request.GetVersion(), ErrorCode: kerr.InvalidRequest.Code}, nil, true
	})
	r.awaitLog("joining the group anew")
	r.produce(10, 20)
	r.await(20)
	r.expect("[0,20)")
}

func TestTicksComeOnlyOnceCaughtUp(t *testing.T) {
	r := newRig(t, 2)
	r.options.Ticks = true
	r.produce(0, 2000)
	var mu sync.Mutex
	var events []data.Event
	isTick := func(event data.Event) bool { return len(event.Spans) == 0 }
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		mu.Lock()
		events = append(events, event)
		mu.Unlock()
		return handle(ctx, event)
	})
	stop := r.start()
	testkit.Eventually(t, "a tick", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.ContainsFunc(events, isTick)
	})
	stop()

	tick, records, behind := slices.IndexFunc(events, isTick), 0, 0
	for _, event := range events[:tick] {
		records, behind = records+len(event.Records), max(behind, len(event.Behind))
	}
	if records != 2000 || behind != 2 {
		t.Errorf("before the first tick: %d records and at most %d partitions behind, want 2000 and 2", records, behind)
	}
	if got := events[tick]; len(got.Behind) != 0 || got.Partitions[topic] != 2 {
		t.Errorf("the tick is %+v, want 2 partitions and none behind", got)
	}
}

func TestGroupOffsetsAreSetOnlyWithoutMembers(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 10)
	stop := r.start()
	r.await(10)
	set := func() error {
		return kafka.SetGroupOffsets(t.Context(), r.settings, group, "seen", map[data.Partition]int64{{Topic: topic}: 4})
	}
	expectError(t, set(), "stop its consumers")
	stop()
	testkit.Eventually(t, "the group to take the offsets", func() bool { return set() == nil })
	if got := r.groupOffset(); got != 4 {
		t.Errorf("the group's offset is %d, want 4", got)
	}
}

func TestABacklogStarvesNoPartition(t *testing.T) { testFairness(newRig(t, 4), 4) }

func TestPartitionsKeepCloserForAggregates(t *testing.T) {
	r := newRig(t, 4)
	r.options.Grouped = true
	testFairness(r, 4)
}

func testFairness(r *rig, partitions int) {
	const each = 150_000
	r.produce(0, partitions*each)
	var mu sync.Mutex
	positions, widest := make([]int64, partitions), int64(0)
	r.intercept(func(ctx context.Context, event data.Event, handle function.Handler) (data.Result, error) {
		result, err := handle(ctx, event)
		mu.Lock()
		defer mu.Unlock()
		for _, span := range event.Spans {
			positions[span.Index] = max(positions[span.Index], span.To)
		}
		widest = max(widest, slices.Max(positions)-slices.Min(positions))
		return result, err
	})
	r.drain()
	r.expect("[0," + strconv.Itoa(partitions*each) + ")")
	if widest > 120_000 || r.options.Grouped && widest > 65_536 {
		r.t.Errorf("one partition was %d records ahead of another", widest)
	}
}
