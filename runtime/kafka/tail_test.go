package kafka_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestRecordsArriveByteForByte(t *testing.T) {
	r := newRig(t, 2, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "20000000"}))
	want := []data.Record{
		{Key: []byte("k"), Value: []byte("v")},
		{Value: []byte{}, Key: []byte{}},
		{Key: []byte("a tombstone")},
		{Value: []byte{0, 255}, Headers: []data.Header{{Key: "a", Value: []byte{200}}, {Key: "null"}, {Key: "a", Value: []byte{}}}},
		{Value: bytes.Repeat([]byte("larger than a batch "), 400_000)},
		{Value: []byte("after it")},
		{Partition: 1, Value: []byte("elsewhere"), Headers: []data.Header{{Key: "b", Value: []byte("c")}}},
	}
	client := r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i := range want {
		w := &want[i]
		record := &kgo.Record{Topic: topic, Partition: w.Partition, Key: w.Key, Value: w.Value, Timestamp: time.UnixMilli(int64(1000 + i))}
		for _, header := range w.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader(header))
		}
		testkit.Must(t, client.ProduceSync(t.Context(), record).FirstErr())
		w.Topic, w.Offset, w.Millis = topic, record.Offset, int64(1000+i)
	}

	seen := 0
	testkit.Must(t, kafka.Tail(t.Context(), r.settings, []string{topic}, kafka.TailOptions{ToEnd: true}, func(records []data.Record) error {
		for _, got := range records {
			seen++
			if w := want[got.Millis-1000]; !cmp.Equal(got, w, cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })) {
				t.Errorf("got %.200s, want %.200s", fmt.Sprint(got), fmt.Sprint(w))
			}
		}
		return nil
	}))
	if seen != len(want) {
		t.Errorf("got %d records, want %d", seen, len(want))
	}
}

func TestTailFromLatestMissesNothingAfterItHasStarted(t *testing.T) {
	r := newRig(t, 1)
	r.produce(0, 10)
	options := kafka.TailOptions{Latest: true, Started: func() { r.produce(10, 11) }}
	err := kafka.Tail(t.Context(), r.settings, []string{topic}, options, func(records []data.Record) error {
		return errors.New(string(records[0].Value))
	})
	expectError(t, err, `{"n":10}`)
}

func TestOffsets(t *testing.T) {
	r := newRig(t, 2)
	r.produce(0, 10)
	testkit.Must(t, r.broker.DeleteRecords(topic, 1, 3))
	got, err := kafka.Offsets(t.Context(), r.settings, []string{topic})
	testkit.Must(t, err)
	id := got[0].TopicID
	want := []kafka.PartitionOffsets{
		{Partition: data.Partition{Topic: topic}, TopicID: id, End: 5},
		{Partition: data.Partition{Topic: topic, Index: 1}, TopicID: id, First: 3, End: 5},
	}
	if diff := cmp.Diff(want, got); diff != "" || len(id) != 22 {
		t.Errorf("topic id %q: %s", id, diff)
	}

	if _, err := kafka.Offsets(t.Context(), r.settings, []string{"missing"}); !errors.Is(err, kafka.ErrNoTopic) {
		t.Errorf("a missing topic gives %v", err)
	}
	if r.broker.TopicInfo("missing") != nil {
		t.Error("asking made the topic")
	}
}
