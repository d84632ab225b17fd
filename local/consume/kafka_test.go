package consume_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/local/stack/registry"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestAThousandLinesComeBackFromThreeTopics(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t))
	sh.write("in.txt", "\ufeff"+strings.ReplaceAll(lines(0, 1000), "\n", "\r\n"))
	if _, said := sh.feed("", "produce in.txt -t a,b -t c,a --create --partitions 1"); !strings.HasPrefix(said, "1000 records delivered to each of 3 topics in ") {
		t.Errorf("produce said %q", said)
	}
	if out, said := sh.feed("", "consume -t a,b,c -n 3000 -o out"); out != "" || !regexp.MustCompile(`\n3000 records in [0-9.m]+s\n$`).MatchString(said) {
		t.Errorf("consume printed %q and said %q", out, said)
	}
	sh.fails("", "consume -t a -e -o out", "--overwrite")
	sh.prints("consume -t b -e -o out --overwrite", "")
	for _, topic := range []string{"a", "b", "c"} {
		if got := sh.read("out/" + topic + ".txt"); got != lines(0, 1000) {
			t.Errorf("%s came back as %.200q", topic, got)
		}
	}
	sh.prints("consume -t a -n 7", lines(0, 7))
}

func TestAcksAndRepeat(t *testing.T) {
	t.Parallel()
	cluster := testkit.Cluster(t, kfake.SeedTopics(1, "t"))
	acks := make(chan int16, 100)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		acks <- request.(*kmsg.ProduceRequest).Acks
		return nil, nil, false
	})
	sh := onKafka(t, cluster.Addr())
	for flag, want := range map[string]int16{"": -1, " --acks 1": 1, " --acks 0": 0} {
		sh.feed("x\n", "produce -t t"+flag)
		if got := <-acks; got != want {
			t.Errorf("%q asked for acks %d, want %d", flag, got, want)
		}
	}
	sh.feed("y\nz\n", "produce -t t --repeat 2")
	sh.feed("", "produce -t t --repeat 0")
	if out, _ := sh.feed("", "consume -t t -n 7"); sorted(out) != "x\nx\nx\ny\ny\nz\nz\n" {
		t.Errorf("got %q", out)
	}
}

type envelope struct {
	Topic             string
	Partition, Offset int
	Time              time.Time
	Key               string
	Headers           []struct{ Key, Value string }
	Value             json.RawMessage
}

func envelopes(t *testing.T, text string) []envelope {
	t.Helper()
	var all []envelope
	for line := range strings.Lines(text) {
		var e envelope
		testkit.Must(t, json.Unmarshal([]byte(line), &e))
		all = append(all, e)
	}
	return all
}

func TestKeysAndHeaders(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	sh.write("a.csv", "Export\nid;user.name\n7;Zoë\n")
	if _, said := sh.feed("", "produce a.csv -t t --key-field user.name --header-field id -H from=a,b"); strings.Count(said, "header is on line 2") != 1 {
		t.Errorf("produce said %q", said)
	}
	sh.feed(`[{"user": {"name": 12}}]`, "produce -t t --key-field user.name")
	sh.feed("k:{\"v\":\":\"}\n", "produce -t t --key-separator :")
	sh.feed("{}\n", "produce -t t -k fixed")

	out, _ := sh.feed("", "consume -t t -e --metadata --decode")
	var got []string
	for i, e := range envelopes(t, out) {
		if e.Topic != "t" || e.Offset != i || e.Time.IsZero() {
			t.Errorf("record %d is %+v", i, e)
		}
		text := e.Key + " " + string(e.Value)
		for _, h := range e.Headers {
			text += " " + h.Key + "=" + h.Value
		}
		got = append(got, text)
	}
	want := `Zoë {"id":7,"user.name":"Zoë"} from=a,b id=7|12 {"user":{"name":12}}|k {"v":":"}|fixed {}`
	if strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRateSpacesRecords(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	began := time.Now().Truncate(time.Millisecond)
	sh.feed(lines(0, 21), "produce -t t --rate 40")
	out, _ := sh.feed("", "consume -t t -e --metadata")
	// Load can only make this later.
	if last := envelopes(t, out)[20].Time.Sub(began); last < 500*time.Millisecond {
		t.Errorf("the last of 21 records at 40 a second was sent after %v", last)
	}
}

func TestABadFileSendsNothing(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	sh.write("broken.jsonl", "{}\n{oops}\n")
	sh.write("keyless.jsonl", "{\"id\":1}\n{\"id\":null}\n")
	sh.write("large.txt", "small\n"+strings.Repeat("x", 1_000_000))
	sh.fails("", "produce broken.jsonl -t t", "broken.jsonl:2", "--format lines")
	sh.fails("", "produce keyless.jsonl -t t --key-field id", "keyless.jsonl:2", `"id"`)
	sh.fails("", "produce large.txt -t t", "large.txt:2", "message.max.bytes")
	sh.fails("", "produce absent.txt -t t", "absent.txt")
	sh.fails("x", "produce -t t,typo", "typo does not exist", "--create")
	sh.prints("consume -t t -e", "")

	sh.fails("{}\n{oops}\n", "produce -t t --format jsonl", "stdin:2", "1 messages before that were delivered")
	sh.prints("consume -t t -e", "{}\n")
}

func TestUndeliveredRecordsFailTheCommand(t *testing.T) {
	t.Parallel()
	cluster := testkit.Cluster(t, kfake.SeedTopics(1, "t"))
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID,
				Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.TopicAuthorizationFailed.Code, BaseOffset: -1}}})
		}
		return response, nil, true
	})
	brokers := cluster.Addr()
	sh := onKafka(t, brokers)
	sh.fails("x\n", "produce -t t", "1 of the 1 messages sent went undelivered", "right to write")
	cluster.Close()
	sh.fails("x\n", "produce -t t --timeout 1s", "no answer from Kafka at "+brokers)
}

func TestAnInterruptEndsProduceAfterWhatWasTyped(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	stdin, keyboard, err := os.Pipe()
	testkit.Must(t, err)
	defer keyboard.Close()
	defer stdin.Close()
	cmd := sh.command(t.Context(), "produce -t t")
	cmd.Stdin, cmd.Stderr = stdin, sh.create("said")
	producer := testkit.Start(t, cmd)
	_, err = keyboard.WriteString("hello\nhalf a li")
	testkit.Must(t, err)
	sh.prints("consume -t t -n 1", "hello\n")
	testkit.Must(t, producer.Signal(syscall.SIGINT))
	if err := producer.Wait(); err == nil || !strings.Contains(sh.read("said"), "interrupted") {
		t.Errorf("got %v, %q", err, sh.read("said"))
	}
	sh.prints("consume -t t -e", "hello\n")
}

func TestFromLatestUntilInterrupted(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	sh.feed("old\n", "produce -t t")
	consumer := sh.background("consume -t t --from latest", "out")
	sh.feed("new\n", "produce -t t")
	testkit.Eventually(t, "the new record", func() bool { return sh.read("out") != "" })
	testkit.Must(t, consumer.Signal(syscall.SIGINT))
	if err := consumer.Wait(); err != nil || sh.read("out") != "new\n" || !strings.Contains(sh.read("out.err"), "1 record in ") {
		t.Errorf("got %v, %q, %q", err, sh.read("out"), sh.read("out.err"))
	}
	sh.prints("consume -t t --from latest --idle 50ms", "")
}

func TestAGroupResumesWhereItStopped(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(3, "t")))
	sh.feed(lines(0, 100), "produce -t t --key-separator \t")
	sh.fails("", "consume -t t --from none", "--group")
	sh.fails("", "consume -t t --group g --from none", "no offset for t-")
	sh.feed("", "consume -t t --group g -n 10 -o out --metadata")
	sh.feed("", "consume -t t --group g -e -o out --metadata")
	keys := ""
	for _, e := range envelopes(t, sh.read("out/t.jsonl")) {
		keys += e.Key + "\t \n"
	}
	if sorted(keys) != lines(0, 100) {
		t.Errorf("two runs gave the keys %q", keys)
	}

	// A group that begins at the end remembers that end.
	sh.prints("consume -t t --group late --from latest --idle 50ms", "")
	sh.feed("between\n", "produce -t t")
	sh.prints("consume -t t --group late --from none -e", "between\n")
}

func TestConsumeLeavesThePipelinesGroupAlone(t *testing.T) {
	t.Parallel()
	sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(1, "t")))
	sh.env = append(sh.env, "SLUICE_GROUP=pipeline", "SLUICE_FROM=latest")
	sh.feed("x\n", "produce -t t")
	sh.prints("consume -t t -e", "x\n")
	sh.prints("consume -t t -e --group pipeline", "x\n")
}

func TestValuesThatAreNotLines(t *testing.T) {
	t.Parallel()
	brokers := testkit.Broker(t, kfake.SeedTopics(1, "t"))
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers), kgo.DefaultProduceTopic("t"))
	testkit.Must(t, err)
	defer client.Close()
	testkit.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Value: tutorial.Record(0)}, &kgo.Record{}, &kgo.Record{Value: []byte("{\n}")}, &kgo.Record{Value: []byte{0xff}}).FirstErr())
	sh := onKafka(t, brokers)

	if out, said := sh.feed("", "consume -t t -e"); out != string(tutorial.Record(0))+"\n\n{\n}\n\xff\n" || !strings.Contains(said, "offset 2 of t-0 holds a line break") {
		t.Errorf("raw: %q, %q", out, said)
	}
	out, _ := sh.feed("", "consume -t t -e --metadata")
	if all := envelopes(t, out); string(all[1].Value) != "null" || string(all[2].Value) != `"{\n}"` || string(all[3].Value) != `{"base64":"/w=="}` {
		t.Errorf("with metadata: %s", out)
	}
	out, said, err := sh.try("", "consume -t t -e --decode --group g")
	if !regexp.MustCompile(`^\{"id":1,.*"sepal_length":5.1,.*\}\nnull\n\{\}\n$`).MatchString(out) || err == nil || !strings.Contains(said, "offset 3 of t-0") {
		t.Errorf("decoded: %q, %q, %v", out, said, err)
	}
	sh.prints("consume -t t -e --group g", "\xff\n") // the record that failed was not committed
}

func TestMembersOfAGroupShareATopic(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"range", "cooperative-sticky"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			sh := onKafka(t, testkit.Broker(t, kfake.SeedTopics(4, "t")))
			join := "consume -t t --group g -X heartbeat.interval.ms=100 -X partition.assignment.strategy=" + strategy
			send := func(from, to int) {
				keyed := ""
				for line := range strings.Lines(lines(from, to)) {
					keyed += line[:4] + "=" + line
				}
				sh.feed(keyed, "produce -t t --key-separator =")
			}
			arrive := func(count int) {
				testkit.Eventually(t, "the records", func() bool { return strings.Count(sh.read("first")+sh.read("second"), "\n") >= count })
			}
			first := sh.background(join, "first")
			send(0, 100)
			second := sh.background(join, "second")
			for sent := 100; ; sent += 100 {
				send(sent, sent+100)
				arrive(sent + 100)
				if sh.read("second") == "" { // its partitions are still being handed over
					continue
				}
				testkit.Must(t, first.Stop(syscall.SIGINT))
				send(sent+100, sent+200)
				arrive(sent + 200)
				testkit.Must(t, second.Stop(syscall.SIGINT))
				if got := sorted(sh.read("first") + sh.read("second")); got != lines(0, sent+200) {
					t.Errorf("%d lines for %d records\n%s%s", strings.Count(got, "\n"), sent+200, sh.read("first.err"), sh.read("second.err"))
				}
				return
			}
		})
	}
}

func TestBothCommandsSignIn(t *testing.T) {
	t.Parallel()
	const password = "pass-0f-the-test"
	sh := onKafka(t, testkit.Broker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "scorer", password)))
	sh.env = append(sh.env, "SLUICE_KAFKA_SASL=PLAIN", "SLUICE_KAFKA_USERNAME=scorer", "SLUICE_KAFKA_PASSWORD="+password)
	sh.feed("x\n", "produce -t t --create")
	sh.prints("consume -t t -e", "x\n")
	sh.prints("consume -t t -e --group g", "x\n")
	if _, said, err := sh.try("y\n", "produce -t t --kafka-username typo --timeout 1s"); err == nil || !strings.Contains(said, "security settings") || strings.Contains(said, password) {
		t.Errorf("with the wrong user: %v, %s", err, said)
	}
}

func TestDecodeThroughARegistry(t *testing.T) {
	t.Parallel()
	schemas := registry.Start()
	defer schemas.Close()
	brokers := testkit.Broker(t, kfake.SeedTopics(1, "t"))
	for _, format := range schemas.Iris()[:3] { // Avro, Protobuf and JSON Schema
		testkit.Must(t, tutorial.ProduceValues(t.Context(), brokers, "t", 0, 1, format.Record))
	}
	sh := onKafka(t, brokers)
	sh.fails("", "consume -t t -e --decode", "offset 0 of t-0", "egistry")
	if out, _ := sh.feed("", "consume -t t -e --decode --schema-registry "+schemas.URL); strings.Count(out, `"sepal_length":5.1,`) != 3 {
		t.Errorf("got %s", out)
	}
}
