package consume_test

import (
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/pubsubfake"
	"github.com/sluice-ml/sluice/local/testkit"
)

func onPubSub(t *testing.T) (*shell, *pubsubfake.Server) {
	t.Helper()
	server, err := pubsubfake.Start("")
	testkit.Must(t, err)
	t.Cleanup(server.Close)
	return newShell(t, "PUBSUB_EMULATOR_HOST="+server.Addr()), server
}

func TestLinesComeBackFromPubSub(t *testing.T) {
	t.Parallel()
	sh, server := onPubSub(t)
	sh.feed(lines(0, 2500), "produce -t events --create -s a,b")
	sh.feed("", "consume -s a -n 10 -o out")
	if left := server.Unacknowledged(); left != 2490 {
		t.Errorf("%d messages are left after ten were read", left)
	}
	sh.feed("", "consume -s a,projects/local/subscriptions/b -n 4990 -o out")
	for _, name := range []string{"out/a.txt", "out/b.txt"} {
		if got := sh.read(name); sorted(got) != lines(0, 2500) {
			t.Errorf("%s has %d lines: %.200q", name, strings.Count(got, "\n"), got)
		}
	}
	sh.prints("consume -s a,b --idle 50ms", "")
}

func TestConsumeCreatesASubscription(t *testing.T) {
	t.Parallel()
	sh, _ := onPubSub(t)
	consumer := sh.background("consume -s mine -t events --create -n 1 --metadata", "out")
	sh.feed(`{"id":7}`, "produce -t projects/local/topics/events -k key --header-field id")
	testkit.Must(t, consumer.Wait())
	got := sh.read("out")
	if !strings.HasPrefix(got, `{"subscription":"mine","id":"m0","time":"`) ||
		!strings.HasSuffix(got, `"key":"key","headers":[{"key":"id","value":"7"}],"value":"{\"id\":7}"}`+"\n") {
		t.Errorf("got %s", got)
	}
}

func TestPubSubMistakes(t *testing.T) {
	t.Parallel()
	sh, server := onPubSub(t)
	testkit.Must(t, server.Create("events", "taken"))
	sh.fails("x", "produce --pubsub -t typo", "projects/local/topics/typo does not exist", "--create")
	sh.fails("x", "produce -t other --create -s taken", "already reads projects/local/topics/events")
	sh.fails("x", "produce --pubsub -t events --acks 1", "for Kafka")
	sh.fails("", "consume -s typo", "projects/local/subscriptions/typo does not exist")
	sh.fails("", "consume -s taken --from latest", "for Kafka")
	sh.fails("", "consume", "--topic", "--subscription")
}
