package push

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/function/data"
)

const (
	camel = `{"deliveryAttempt": 2, "subscription": "projects/p/subscriptions/s", "message": {"data": "aGk=", "messageId": "17",
		"attributes": {"z": "", "event": "17"}, "orderingKey": "k", "publishTime": "2021-02-26T19:13:55.749Z"}}`
	snake = `{"subscription": "projects/p/subscriptions/s", "message": {"data": "aGk=", "message_id": "17",
		"attributes": {"z": "", "event": "17"}, "ordering_key": "k", "publish_time": "2021-02-26T20:13:55.749+01:00"}}`
)

func TestABodyBecomesARecord(t *testing.T) {
	want := data.Record{
		Topic: "s", ID: "17", Millis: 1614366835749, Key: []byte("k"), Value: []byte("hi"),
		Headers: []data.Header{{Key: "event", Value: []byte("17")}, {Key: "z", Value: []byte{}}},
	}
	for _, body := range []string{camel, snake} {
		m, err := Parse([]byte(body))
		if got := m.Record("s", ""); err != nil || !reflect.DeepEqual(got, want) || m.Subscription != "projects/p/subscriptions/s" {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestWhatTellsARepeat(t *testing.T) {
	m, _ := Parse([]byte(camel))
	for attribute, want := range map[string]string{"event": "event=17", "absent": "17", "z": "17", "": "17"} {
		if got := m.Record("s", attribute).ID; got != want {
			t.Errorf("by %q: got %q, want %q", attribute, got, want)
		}
	}
}

func TestAMessageWithoutDataIsNoTombstone(t *testing.T) {
	m, err := Parse([]byte(`{"message": {"messageId": "1", "attributes": {"a": "b"}}}`))
	if record := m.Record("s", ""); err != nil || record.Value == nil || record.Millis != 0 {
		t.Errorf("got %+v, %v", record, err)
	}
}

func TestBadBodies(t *testing.T) {
	for body, want := range map[string]string{
		``:                              "not a Pub/Sub push body",
		`{"sepal_length": 5.1}`:         "unwrapping",
		`{"message": {"data": "aGk="}}`: "messageId",
		`{"message": {"data": "{}", "messageId": "1"}}`:            "base64",
		`{"message": {"messageId": "1", "publishTime": "monday"}}`: "monday",
	} {
		if _, err := Parse([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	largest, _ := json.Marshal(map[string]any{"message": map[string]any{"messageId": "1", "data": make([]byte, 10<<20)}})
	if m, err := Parse(largest); err != nil || len(m.Data) != 10<<20 {
		t.Errorf("Pub/Sub's largest message: %v", err)
	}
	if _, err := Parse(make([]byte, MaxBodyBytes+1)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestIs(t *testing.T) {
	for body, want := range map[string]bool{
		camel: true,
		snake: true,
		`{"message": {"data": "?"}, "subscription": "s"}`:     true,
		`{"message": "hello", "subscription": "gold"}`:        false,
		`{"message": {"text": "hi"}, "subscription": "gold"}`: false,
		`{"message": {"data": 1}}`:                            false,
		`[]`:                                                  false,
	} {
		if Is([]byte(body)) != want {
			t.Errorf("%s: want %v", body, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{camel, snake, `{"message":null}`, `{"message":{"messageId":"1","attributes":{"":null}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := Parse(body)
		if err != nil {
			return
		}
		if record := m.Record("s", "event"); record.ID == "" || record.Value == nil || len(record.Value) > len(body) || len(record.Headers) != len(m.Attributes) {
			t.Fatalf("got %+v", record)
		}
	})
}
