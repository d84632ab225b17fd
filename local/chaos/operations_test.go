package chaos

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// What can happen to a topic is tested with the loop, in runtime/kafka.

func TestADroppedTableStopsTheRunUntilItIsBack(t *testing.T) {
	s := runningSite(t)
	wait, output := s.start(s.command("run"))
	s.produce(100, 150)
	s.awaitCount("iris_prediction", 150)
	s.exec("DROP TABLE iris_prediction")
	s.produce(150, 200)
	if wait() == nil {
		t.Error("the run exited as if all were well")
	}
	expect(t, output(), "iris_prediction", "sluice reset")
	s.expectStop("iris_prediction", "sluice reset") // an empty table made anew would hide the loss

	s.sluice("reset", "--yes")
	s.sluice("run", "--drain")
	s.verify(0, 200)
	s.expectCount("sluice.dead_letters", 0)
}

func TestATableAlteredUnderARun(t *testing.T) {
	s := runningSite(t)
	wait, output := s.start(s.command("run"))
	for i, change := range []string{
		"ADD COLUMN note text", "ALTER COLUMN iris_class TYPE bigint", "ALTER COLUMN iris_class TYPE real", "ALTER COLUMN iris_class TYPE int",
	} {
		s.exec("ALTER TABLE iris_prediction " + change)
		s.produce(100+50*i, 150+50*i)
		s.awaitCount("iris_prediction", 150+50*i)
	}
	s.verify(0, 300)

	s.exec("ALTER TABLE iris_prediction RENAME COLUMN iris_class TO species")
	s.produce(300, 350)
	if wait() == nil {
		t.Error("the run exited as if all were well")
	}
	expect(t, output(), "iris_class")
	s.exec("ALTER TABLE iris_prediction RENAME COLUMN species TO iris_class")
	s.sluice("run", "--drain")
	s.verify(0, 350)
	s.expectCount("sluice.dead_letters", 0)
}

func TestAnExhaustedSerialStopsTheRunAndBlamesNoRecord(t *testing.T) {
	s := runningSite(t)
	s.exec("SELECT setval('iris_prediction_id_seq', 2147483630)")
	s.produce(100, 200)
	s.expectStop("run out of ids", "bigint")

	s.exec("ALTER TABLE iris_prediction ALTER COLUMN id TYPE bigint") // half of the remedy
	s.expectStop("ALTER SEQUENCE")
	s.exec("ALTER SEQUENCE iris_prediction_id_seq AS bigint")
	s.sluice("run", "--drain")
	s.verify(0, 200)
	s.expectCount("sluice.dead_letters", 0)
}

func TestAnEditedPipelineCarriesOnOrIsRefused(t *testing.T) {
	s := runningSite(t)
	s.edit("FROM iris_data;", "FROM iris_data WHERE sepal_length > 0; -- edited\nCREATE INDEX by_class ON iris_prediction (iris_class);")
	s.produce(100, 200)
	s.sluice("run", "--drain")
	s.verify(0, 200)

	s.edit("iris_prediction", "predictions")
	s.edit("by_class", "predictions_by_class")
	s.produce(200, 250)
	s.expectStop("--name iris_prediction", "--name predictions")
	s.sluice("run", "--drain", "--name", "iris_prediction")
	s.expectCount("predictions", 50)
}

func TestScoringATopicAgain(t *testing.T) {
	t.Run("in place", func(t *testing.T) {
		s := runningSite(t)
		s.exec("TRUNCATE iris_prediction")
		s.sluice("reset", "--yes")
		s.sluice("run", "--drain")
		s.verify(0, 100)
	})
	t.Run("beside the old results", func(t *testing.T) {
		s := runningSite(t)
		s.edit("iris_prediction", "iris_v2")
		s.sluice("run", "--drain", "--name", "iris_v2")
		s.expectCount("iris_v2", 100)
		s.verify(0, 100)
	})
}

func TestAnUpstreamRenameIsLoudAndCanBeReplayed(t *testing.T) {
	s := runningSite(t)
	addr := testkit.FreeAddr(t)
	_, output := s.start(s.command("run", "--listen", addr))
	testkit.Must(t, tutorial.ProduceValues(t.Context(), s.brokers, tutorial.Topic, 100, 1100, func(i int) []byte {
		return bytes.ReplaceAll(tutorial.Record(i), []byte("petal_width"), []byte("petal_breadth"))
	}))
	s.awaitCount("sluice.dead_letters", 1000)

	s.awaitOutput(output, "petal_width")
	if lines := strings.Count(output(), "\n"); lines > 50 {
		t.Errorf("%d lines of log for 1,000 bad records", lines)
	}
	testkit.Eventually(t, "1,000 dead letters in the metrics", func() bool {
		response, err := http.Get("http://" + addr + "/metrics")
		testkit.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testkit.Must(t, err)
		return regexp.MustCompile(`(?m)^sluice_dead_letters_total\S* 1000$`).Match(body)
	})
	expect(t, strings.ReplaceAll(s.sluice("status"), ",", ""), "1000", "petal_width")

	s.edit("petal_width DOUBLE\n", "petal_breadth DOUBLE\n")
	s.edit("PREDICT(iris)", "PREDICT(iris, petal_width => petal_breadth)")
	s.sluice("dead-letters", "replay")
	s.verify(0, 1100)
	s.expectCount("sluice.dead_letters", 0)
}

func TestManyWorkersSetUpOneDatabaseAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkit.Broker(t))
	testkit.Topic(t, s.brokers, tutorial.Topic, 3)
	s.produce(0, 3000)
	var waits []func() error
	var outputs []func() string
	for _, group := range "abcdef" { // in groups of their own, so each also reads every record
		wait, output := s.start(s.command("run", "--drain", "--group", string(group)))
		waits, outputs = append(waits, wait), append(outputs, output)
	}
	for i, wait := range waits {
		if err := wait(); err != nil {
			t.Errorf("%v\n%s", err, outputs[i]())
		}
	}
	s.verify(0, 3000)
}
