package chaos

import (
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestOffsetsPutsLambdaBackWhereARestoredDatabaseIs(t *testing.T) {
	t.Parallel()
	broker := testkit.Cluster(t)
	s := newSite(t, broker.Addr())
	const loop, trigger = "sluice-iris_prediction", "sluice-iris_prediction-" + tutorial.Topic
	expectOffset := func(group string, want int64) {
		t.Helper()
		if got := broker.GroupInfo(group).Commits[tutorial.Topic][0].Offset; got != want {
			t.Errorf("%s is at %d, want %d", group, got, want)
		}
	}
	s.produce(0, 100)
	wait, output := s.start(s.command("offsets"))
	if wait() == nil || !strings.Contains(output(), "no progress") {
		t.Errorf("without progress: %s", output())
	}

	s.sluice("run", "--drain")
	s.sluice("offsets", "--lambda")
	expectOffset(trigger, 100)

	s.exec("DELETE FROM iris_prediction WHERE id > 60; UPDATE sluice.progress SET end_offset = 60")
	expect(t, s.sluice("offsets", "--lambda", "--dry-run"), trigger, "60")
	expectOffset(trigger, 100)
	s.sluice("offsets", "--lambda")
	expectOffset(trigger, 60)
	expectOffset(loop, 100)
	s.sluice("offsets")
	expectOffset(loop, 60)

	testkit.Must(t, broker.DeleteTopic(tutorial.Topic))
	s.produce(100, 300)
	s.sluice("offsets", "--lambda")
	expectOffset(trigger, 0)
}
