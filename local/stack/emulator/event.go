package emulator

import (
	"encoding/json"

	"github.com/sluice-ml/sluice/function/data"
)

// MaxEventBytes is the largest event that Lambda delivers.
const MaxEventBytes = 6 << 20

// Tick is the event that the template's schedule sends.
const Tick = `{"records":{}}`

type event struct {
	EventSource      string              `json:"eventSource"`
	EventSourceARN   string              `json:"eventSourceArn"`
	BootstrapServers string              `json:"bootstrapServers"`
	Records          map[string][]record `json:"records"`
}

type record struct {
	Topic         string              `json:"topic"`
	Partition     int32               `json:"partition"`
	Offset        int64               `json:"offset"`
	Timestamp     int64               `json:"timestamp"`
	TimestampType string              `json:"timestampType"`
	Key           []byte              `json:"key,omitzero"`
	Value         []byte              `json:"value,omitzero"`
	Headers       []map[string][]int8 `json:"headers"`
}

// Event writes records as an MSK trigger delivers them.
func Event(records []data.Record) []byte {
	e := event{
		EventSource:      "aws:kafka",
		EventSourceARN:   "arn:aws:kafka:us-east-1:123456789012:cluster/example/00000000-0000-0000-0000-000000000000-1",
		BootstrapServers: "broker:9098",
		Records:          map[string][]record{},
	}
	for _, r := range records {
		partition := data.Partition{Topic: r.Topic, Index: r.Partition}.String()
		e.Records[partition] = append(e.Records[partition], record{
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Millis, TimestampType: "CREATE_TIME",
			Key: r.Key, Value: r.Value, Headers: signed(r.Headers),
		})
	}
	payload, err := json.Marshal(e)
	if err != nil {
		panic(err) // strings, numbers and bytes always marshal
	}
	return payload
}

func signed(headers []data.Header) []map[string][]int8 {
	list := make([]map[string][]int8, len(headers))
	for i, header := range headers {
		var value []int8
		if header.Value != nil {
			value = make([]int8, len(header.Value))
		}
		for j, b := range header.Value {
			value[j] = int8(b)
		}
		list[i] = map[string][]int8{header.Key: value}
	}
	return list
}
