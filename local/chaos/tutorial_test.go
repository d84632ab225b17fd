//go:build real

package chaos

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestTheTutorialOnApacheKafka(t *testing.T) {
	kafka := testkit.Kafka(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr()))
	testkit.Must(t, err)
	defer client.Close()
	onTopic := func(t *testing.T, topic string) *site {
		s := newSite(t, kafka.Addr())
		s.edit(tutorial.Topic, topic)
		s.env = append(s.env, "SLUICE_GROUP="+topic)
		testkit.Topic(t, s.brokers, topic, 1)
		return s
	}

	t.Run("a million records and a bad one", func(t *testing.T) {
		const records, badOffset = 1_000_000, 654_321
		s := onTopic(t, "million")
		testkit.Must(t, tutorial.ProduceValues(t.Context(), s.brokers, "million", 0, records+1, func(offset int) []byte {
			if offset == badOffset {
				return []byte("not JSON")
			} else if offset > badOffset {
				offset--
			}
			return tutorial.Record(offset)
		}))
		s.sluice("run", "--drain")
		s.verify(0, records)
		s.expectCount("sluice.dead_letters", 1)
		s.expectCount(fmt.Sprintf(`sluice.dead_letters WHERE "offset" = %d AND value = 'not JSON'`, badOffset), 1)
	})

	t.Run("a committed fixture hides no real offset", func(t *testing.T) {
		s := newSite(t, kafka.Addr())
		s.sluice("invoke", "--commit", filepath.Join(testkit.Root(t), "local/stack/tutorial/testdata/tutorial-event.json"))
		s.expectCount("iris_prediction", 3)
		s.exec("TRUNCATE iris_prediction")
		s.produce(0, 136)
		s.sluice("run", "--drain")
		s.verify(0, 136)
	})

	t.Run("taking over from kafka-python", func(t *testing.T) {
		const name = "takeover"
		s := onTopic(t, name)
		testkit.Must(t, tutorial.Produce(t.Context(), s.brokers, name, 0, 1000))
		s.exec("CREATE TABLE iris_prediction (id SERIAL PRIMARY KEY, timestamp timestamp, iris_class int)")
		testdata := filepath.Join(testkit.Root(t), "local/chaos/testdata")
		python := testkit.Start(t, exec.Command(testkit.Python(t, filepath.Join(testdata, "requirements.txt")),
			filepath.Join(testdata, "subscriber.py"), s.brokers, name, name, s.database))
		s.awaitCount("iris_prediction", 650)

		wait, _ := s.start(s.command("run", "--drain"))
		testkit.Eventually(t, "both to be members of the group", func() bool {
			response, err := (&kmsg.DescribeGroupsRequest{Groups: []string{name}}).RequestWith(t.Context(), client)
			return err == nil && response.Groups[0].State == "Stable" && len(response.Groups[0].Members) == 2
		})
		python.Kill()
		testkit.Must(t, wait())

		s.expectCount("iris_prediction WHERE iris_class = -1", 650)
		s.exec("DELETE FROM iris_prediction WHERE iris_class = -1")
		s.verify(600, 1000)
	})

	t.Run("no connection but to the configured servers", func(t *testing.T) {
		s := onTopic(t, "traced")
		testkit.Must(t, tutorial.Produce(t.Context(), s.brokers, "traced", 0, 1000))
		trace := filepath.Join(s.dir, "trace")
		cmd := exec.Command(testkit.Debian(t, "strace", "strace"), "-f", "-s", "0", "-o", trace, "-e", "trace=connect,sendto,sendmsg,sendmmsg",
			testkit.Binary(t), "run", "--drain")
		cmd.Dir, cmd.Env = s.dir, s.env
		wait, output := s.start(cmd)
		if err := wait(); err != nil {
			t.Fatal(err, output())
		}
		s.verify(0, 1000)

		calls, err := os.ReadFile(trace)
		testkit.Must(t, err)
		reached := map[string]bool{}
		for _, match := range regexp.MustCompile(`AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]*)"`).FindAllSubmatch(calls, -1) {
			reached[string(match[2])+":"+string(match[1])] = true
		}
		database, err := url.Parse(s.database)
		testkit.Must(t, err)
		if want := map[string]bool{s.brokers: true, database.Host: true}; !maps.Equal(reached, want) {
			t.Errorf("it reached %v, want %v", slices.Sorted(maps.Keys(reached)), slices.Sorted(maps.Keys(want)))
		}
	})
}
