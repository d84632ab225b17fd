// Package push makes records of Pub/Sub messages, and reads the body of a push
// request. It links no Google client.
package push

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

// MaxBodyBytes bounds a push body: Pub/Sub's largest message, 10 MB, in base64,
// with room for its attributes.
const MaxBodyBytes = 15 << 20

// ErrTooLarge refuses a body of more than MaxBodyBytes.
var ErrTooLarge = fmt.Errorf("the push body is larger than %d MiB, which no Pub/Sub message is", MaxBodyBytes>>20)

// Message is a Pub/Sub message, pulled or pushed.
type Message struct {
	Subscription string // as the delivery names it: projects/P/subscriptions/S
	ID           string
	Data         []byte
	Attributes   map[string]string
	OrderingKey  string
	PublishTime  time.Time
}

// Record returns the message as a record of the source that reads subscription,
// which is spelled as in the pipeline file. A repeat is told by dedupAttribute
// where the message has it, and else by the message id.
func (m *Message) Record(subscription, dedupAttribute string) data.Record {
	record := data.Record{Topic: subscription, ID: m.ID, Value: m.Data}
	if record.Value == nil {
		record.Value = []byte{} // Pub/Sub has no tombstones
	}
	if value := m.Attributes[dedupAttribute]; dedupAttribute != "" && value != "" {
		// The prefix keeps a publisher's "17" apart from Pub/Sub's message 17.
		record.ID = dedupAttribute + "=" + value
	}
	if !m.PublishTime.IsZero() {
		record.Millis = m.PublishTime.UnixMilli()
	}
	if m.OrderingKey != "" {
		record.Key = []byte(m.OrderingKey)
	}
	if len(m.Attributes) > 0 {
		record.Headers = make([]data.Header, 0, len(m.Attributes))
		for key, value := range m.Attributes {
			record.Headers = append(record.Headers, data.Header{Key: key, Value: []byte(value)})
		}
		slices.SortFunc(record.Headers, func(a, b data.Header) int { return cmp.Compare(a.Key, b.Key) })
	}
	return record
}

// envelope is a push body. Google sends some fields under two names.
type envelope struct {
	Subscription string `json:"subscription"`
	Message      *struct {
		Data             []byte            `json:"data"`
		Attributes       map[string]string `json:"attributes"`
		ID               string            `json:"messageId"`
		IDSnake          string            `json:"message_id"`
		OrderingKey      string            `json:"orderingKey"`
		OrderingKeySnake string            `json:"ordering_key"`
		PublishTime      time.Time         `json:"publishTime"`
		PublishTimeSnake time.Time         `json:"publish_time"`
	} `json:"message"`
}

// Is reports whether a JSON value has the shape of a push body, well formed or
// not, as opposed to a record that happens to have a field called message.
func Is(body []byte) bool {
	var shape struct {
		Subscription json.RawMessage            `json:"subscription"`
		Message      map[string]json.RawMessage `json:"message"`
	}
	if json.Unmarshal(body, &shape) != nil {
		return false
	}
	has := func(field string) bool { return shape.Message[field] != nil }
	content, id := has("data") || has("attributes"), has("messageId") || has("message_id")
	return content && id || shape.Subscription != nil && (content || id)
}

// Parse reads a push body. The message shares no memory with it.
func Parse(body []byte) (Message, error) {
	if len(body) > MaxBodyBytes {
		return Message{}, ErrTooLarge
	}
	var e envelope
	if err := json.Unmarshal(body, &e); err != nil {
		return Message{}, fmt.Errorf(`not a Pub/Sub push body (%w): expected {"message": {"data": BASE64, "messageId": TEXT}, "subscription": TEXT}`, err)
	}
	if e.Message == nil {
		return Message{}, errors.New(`the push body has no "message": turn payload unwrapping off on the subscription`)
	}
	m := Message{
		Subscription: e.Subscription,
		ID:           cmp.Or(e.Message.ID, e.Message.IDSnake),
		Data:         e.Message.Data,
		Attributes:   e.Message.Attributes,
		OrderingKey:  cmp.Or(e.Message.OrderingKey, e.Message.OrderingKeySnake),
		PublishTime:  cmp.Or(e.Message.PublishTime, e.Message.PublishTimeSnake),
	}
	if m.ID == "" {
		return Message{}, errors.New(`the push body has no "message.messageId", which is what tells a repeat: add one`)
	}
	return m, nil
}
