package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// recreateTime is less than it takes to delete a topic, make it again, fill it
// past our position and have the client find it. Records that were taken within
// that time of a look at the topic's id belong to that id.
const recreateTime = 250 * time.Millisecond

// watch makes sure that topics are still the ones a stint began with. librdkafka
// carries on at the same offset in a new topic of the same name, without a word.
type watch struct {
	client *client
	ids    map[string]string

	mu         sync.Mutex
	looked     time.Time
	partitions map[string]int // replaced, never changed
}

func newWatch(c *client, offsets []PartitionOffsets) *watch {
	w := &watch{client: c, ids: map[string]string{}}
	for _, o := range offsets {
		w.ids[o.Topic] = o.TopicID
	}
	return w
}

// confirm looks at the topics unless it has since that time, and returns their partition counts.
func (w *watch) confirm(ctx context.Context, since time.Time) (map[string]int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.looked.After(since) {
		return w.partitions, nil
	}
	began := time.Now()
	topics, err := w.client.describe(ctx, slices.Collect(maps.Keys(w.ids)))
	if err != nil {
		return nil, err
	}
	partitions := map[string]int{}
	for name, id := range w.ids {
		if topics[name].id != id {
			return nil, fmt.Errorf("topic %q was made again", name)
		}
		partitions[name] = topics[name].partitions
	}
	w.looked, w.partitions = began, partitions
	return partitions, nil
}
