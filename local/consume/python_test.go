//go:build real

package consume_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice-ml/sluice/local/testkit"
)

func TestKafkaPythonOnEitherEnd(t *testing.T) {
	python := testkit.Python(t, "testdata/requirements.txt")
	brokers := testkit.Kafka(t).Addr()
	sh := onKafka(t, brokers)
	peer := func(args ...string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		if said, err := exec.CommandContext(ctx, python, append([]string{"testdata/kafka_peer.py"}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("kafka-python: %v\n%s", err, said)
		}
	}
	same := func(folder string, topics ...string) {
		t.Helper()
		for _, topic := range topics {
			if got := sh.read(filepath.Join(folder, topic+".txt")); got != lines(0, 1000) {
				t.Errorf("%s came back as %.200q", topic, got)
			}
		}
	}
	sh.write("in.txt", lines(0, 1000))

	sh.feed("", "produce in.txt -t a,b,c --create --partitions 1")
	peer("consume", brokers, sh.dir, "3000", "a", "b", "c")
	same(".", "a", "b", "c")

	sh.feed("", "produce -t d,e,f --create --partitions 1")
	sh.feed("", "produce -t keyed --create --partitions 7")
	peer("produce", brokers, filepath.Join(sh.dir, "in.txt"), "d", "e", "f", "keyed")
	sh.feed("", "consume -t d,e,f -n 3000 -o alone")
	same("alone", "d", "e", "f")
	sh.feed("", "consume -t d,e,f --group g -n 1234 -o grouped")
	sh.feed("", "consume -t d,e,f --group g -e -o grouped")
	same("grouped", "d", "e", "f")

	// Both clients put a key in the same partition.
	keyed := ""
	out, _ := sh.feed("", "consume -t keyed -e --metadata")
	for _, e := range envelopes(t, out) {
		keyed += e.Key + "=again\n"
	}
	sh.feed(keyed, "produce -t keyed --key-separator =")
	out, _ = sh.feed("", "consume -t keyed -e --metadata")
	partitions, all := map[string]int{}, envelopes(t, out)
	for _, e := range all {
		if before, seen := partitions[e.Key]; seen && before != e.Partition {
			t.Fatalf("the key %s is in partitions %d and %d", e.Key, before, e.Partition)
		}
		partitions[e.Key] = e.Partition
	}
	if len(all) != 2000 || len(partitions) != 1000 {
		t.Errorf("%d records with %d keys", len(all), len(partitions))
	}
}
