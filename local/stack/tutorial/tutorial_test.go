package tutorial_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestRecordsAreTheConnectorsBytes(t *testing.T) {
	text, err := os.ReadFile("testdata/tutorial-event.json")
	testkit.Must(t, err)
	var event struct {
		Records map[string][]struct{ Value []byte }
	}
	testkit.Must(t, json.Unmarshal(text, &event))
	for i, made := range [][]byte{
		tutorial.Encode(134, 71, time.Date(2022, 12, 15, 4, 49, 41, 21e6, time.UTC)),
		tutorial.Encode(135, 97, time.Date(2022, 12, 15, 4, 49, 42, 27e6, time.UTC)),
		tutorial.Encode(225, 65, time.Date(2022, 12, 15, 4, 51, 14, 238e6, time.UTC)),
	} {
		if want := event.Records[tutorial.Topic+"-0"][i].Value; string(made) != string(want) {
			t.Errorf("got  %s\nwant %s", made, want)
		}
	}
}

func TestProduceTakesPartitionsInTurn(t *testing.T) {
	addr := testkit.Broker(t, kfake.SeedTopics(3, tutorial.Topic))
	testkit.Must(t, tutorial.Produce(t.Context(), addr, tutorial.Topic, 0, 300))
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(tutorial.Topic))
	testkit.Must(t, err)
	defer client.Close()
	for read := 0; read < 300; {
		fetches := client.PollFetches(t.Context())
		testkit.Must(t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			read++
			if i := 3*int(record.Offset) + int(record.Partition); string(record.Value) != string(tutorial.Record(i)) {
				t.Fatalf("partition %d, offset %d is not record %d", record.Partition, record.Offset, i)
			}
		})
	}
}

func TestVerifyFindsEachKindOfWrongTable(t *testing.T) {
	url := testkit.Database(t)
	conn, err := pgx.Connect(t.Context(), url)
	testkit.Must(t, err)
	defer conn.Close(t.Context())
	const first, second = "('2022-12-15 04:49:41.049'::timestamp, 0)", "('2022-12-15 04:49:41.050', 1)"
	for rows, want := range map[string]string{
		first + "," + second:               "<nil>",
		first:                              "record 50 is missing",
		first + "," + second + "," + first: "record 49 is stored twice",
		first + ", ('2022-12-15 04:49:41.050', 2)": "record 50 has class 2, want 1",
		first + ", ('2022-12-15 04:49:41.500', 1)": "none of records 49 to 50",
	} {
		_, err := conn.Exec(t.Context(), "DROP TABLE IF EXISTS iris_prediction; CREATE TABLE iris_prediction (timestamp, iris_class) AS VALUES "+rows)
		testkit.Must(t, err)
		if got := fmt.Sprint(tutorial.Verify(t.Context(), url, 49, 51)); !strings.Contains(got, want) {
			t.Errorf("rows %s: got %s, want %s", rows, got, want)
		}
	}
}
