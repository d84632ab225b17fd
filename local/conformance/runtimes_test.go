package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/stack/emulator"
	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

// runtime is one way for records to reach the function.
type runtime struct {
	name string

	// pubsub has no offsets, tombstones or partitions, and pull keeps no order.
	pubsub, unordered bool

	// deliver starts the runtime, has it settle each batch in turn, and stops it.
	// It then starts it anew and has it offered everything again.
	deliver func(s *site, batches [][]data.Record)
}

func runtimes() []runtime {
	return []runtime{
		{name: "lambda", deliver: throughLambda(inProcess)},
		{name: "loop", deliver: throughLoop},
		{name: "invoke", deliver: throughInvoke},
		{name: "pubsub push", pubsub: true, deliver: throughPush},
		{name: "pubsub pull", pubsub: true, unordered: true, deliver: throughPull},
	}
}

// invoker sends an event to one execution environment of the Lambda function.
type invoker func(records []data.Record) (lambda.Response, error)

func newInvoker(invoke func(event []byte) ([]byte, error)) invoker {
	return func(records []data.Record) (response lambda.Response, err error) {
		answer, err := invoke(emulator.Event(records))
		if err == nil {
			err = json.Unmarshal(answer, &response)
		}
		return response, err
	}
}

func (invoke invoker) must(t *testing.T, records []data.Record) lambda.Response {
	t.Helper()
	response, err := invoke(records)
	testkit.Must(t, err)
	return response
}

func inProcess(s *site) invoker {
	function, err := lambda.New(s.t.Context(), lambda.Settings{
		Settings: config.Settings{Pipeline: s.pipeline, Database: s.database, ONNXRuntime: testkit.ONNXRuntime(s.t), LogLevel: slog.LevelError},
	}, io.Discard)
	testkit.Must(s.t, err)
	s.t.Cleanup(function.Close)
	return newInvoker(func(event []byte) ([]byte, error) { return function.Invoke(s.t.Context(), event) })
}

func throughLambda(start func(*site) invoker) func(*site, [][]data.Record) {
	return func(s *site, batches [][]data.Record) {
		first, second := start(s), start(s)
		for _, batch := range batches {
			first.must(s.t, batch)
		}
		for _, batch := range batches {
			equal(s.t, "the answer to a repeat", lambda.Response{Duplicates: len(batch)}, second.must(s.t, batch))
		}
	}
}

func throughInvoke(s *site, batches [][]data.Record) {
	args := []string{"invoke", "--commit"}
	for i, batch := range batches {
		path := filepath.Join(filepath.Dir(s.pipeline), fmt.Sprintf("event-%d.json", i))
		testkit.Must(s.t, os.WriteFile(path, emulator.Event(batch), 0o600))
		args = append(args, path)
	}
	s.run(args...)
	s.run(args...)
}

// topic is a topic on the embedded broker.
type topic struct {
	t      *testing.T
	broker string
}

func newTopic(t *testing.T, name string, partitions int) topic {
	t.Helper()
	broker := testkit.Broker(t)
	testkit.Topic(t, broker, name, partitions)
	return topic{t, broker}
}

func throughLoop(s *site, batches [][]data.Record) {
	partitions := 1
	for _, record := range batches[0] {
		partitions = max(partitions, int(record.Partition)+1)
	}
	topic := newTopic(s.t, batches[0][0].Topic, partitions)
	loop := testkit.Start(s.t, s.command("run", "--brokers", topic.broker))
	sent := 0
	for _, batch := range batches {
		topic.produce(batch)
		sent += len(batch)
		s.await(loop, "the batch to be settled", func() bool { return s.settled() >= sent })
	}
	testkit.Must(s.t, loop.Stop(syscall.SIGTERM))
	s.run("run", "--drain", "--brokers", topic.broker, "--group", "without-offsets")
}

// produce writes records, which must land at the offsets that they state.
func (p topic) produce(records []data.Record) {
	p.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(p.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite())
	testkit.Must(p.t, err)
	defer client.Close()
	messages := make([]*kgo.Record, len(records))
	for i, r := range records {
		messages[i] = &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(r.Millis)}
	}
	testkit.Must(p.t, client.ProduceSync(p.t.Context(), messages...).FirstErr())
	for i, message := range messages {
		if message.Offset != records[i].Offset {
			p.t.Fatalf("the record for offset %d landed at %d", records[i].Offset, message.Offset)
		}
	}
}

// position names a record in an attribute, by which pull tells a repeat: a
// message that is published again gets a new id.
func position(r data.Record) map[string]string {
	return map[string]string{"position": strconv.Itoa(int(r.Partition)) + "-" + strconv.FormatInt(r.Offset, 10)}
}

func throughPull(s *site, batches [][]data.Record) {
	server, err := pubsubfake.Start("")
	testkit.Must(s.t, err)
	defer server.Close()
	testkit.Must(s.t, server.Create("topic", batches[0][0].Topic))
	for range 2 {
		puller := testkit.Start(s.t, s.command("run", "--pubsub-emulator", server.Addr()))
		for _, batch := range batches {
			var messages []pubsubfake.Message
			for _, r := range batch {
				messages = append(messages, pubsubfake.Message{Data: r.Value, Attributes: position(r)})
			}
			_, err := server.Publish("topic", messages...)
			testkit.Must(s.t, err)
		}
		s.await(puller, "every message to be acknowledged", func() bool { return server.Unacknowledged() == 0 })
		testkit.Must(s.t, puller.Stop(syscall.SIGTERM))
	}
}

func throughPush(s *site, batches [][]data.Record) {
	for range 2 {
		addr := testkit.FreeAddr(s.t)
		server := testkit.Start(s.t, s.command("run", "--push", addr))
		for _, r := range slices.Concat(batches...) {
			body, err := json.Marshal(map[string]any{
				"subscription": "projects/local/subscriptions/" + r.Topic,
				"message":      map[string]any{"data": r.Value, "messageId": position(r)["position"]},
			})
			testkit.Must(s.t, err)
			s.await(server, "the push to be acknowledged", func() bool {
				response, err := http.Post("http://"+addr, "application/json", bytes.NewReader(body))
				return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
			})
		}
		testkit.Must(s.t, server.Stop(syscall.SIGTERM))
	}
}

// committed returns a group's offsets by partition.
func (p topic) committed(group string) map[int32]int64 {
	p.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(p.broker))
	testkit.Must(p.t, err)
	defer client.Close()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	response, err := request.RequestWith(p.t.Context(), client)
	testkit.Must(p.t, err)
	offsets := map[int32]int64{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			offsets[partition.Partition] = partition.Offset
		}
	}
	return offsets
}
