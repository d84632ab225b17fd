package kafka

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

// cursor is a reader's place in one partition.
type cursor struct {
	data.Partition
	topicID  string
	spanned  int64 // where the next span begins
	position int64 // every record before it has been taken

	// A cursor may begin short of spanned, to see that the last record before it
	// is no newer than what was stored, as it would be in a log written anew.
	newestMillis, lastMillis int64
}

// rewrittenError says that a partition is not the log that its progress describes.
type rewrittenError struct{ data.Partition }

func (e rewrittenError) Error() string {
	return fmt.Sprintf("%s has new records at offsets that were read before", e.Partition)
}

func comparePartitions(a, b data.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// reader fetches fixed partitions from fixed offsets, outside any group. To
// read other partitions, or from elsewhere, close it and open another.
type reader struct {
	client     *client
	queue      queue
	cursors    []cursor
	partitions []data.Partition // of the cursors
	atEnd      []bool           // the last news of a partition was its end
	turns      turns
}

func readerConfig(group string) confluent.ConfigMap {
	const fetchBytes = 512 << 10
	return confluent.ConfigMap{
		"group.id":             group,
		"auto.offset.reset":    "error",
		"enable.partition.eof": true,
		// The queue holds one batch. A fetch is small as it may unpack to fifty times its size.
		"queued.max.messages.kbytes": batchBytes >> 10,
		"queued.min.messages":        batchRecords,
		"fetch.max.bytes":            fetchBytes,
		"message.max.bytes":          fetchBytes, // bounds only requests, but may not exceed a fetch
		"fetch.queue.backoff.ms":     5,
		"fetch.wait.max.ms":          100,
	}
}

func openReader(s Settings, config confluent.ConfigMap, log *slog.Logger, cursors []cursor) (*reader, error) {
	client, err := connect(s, config, log)
	if err != nil {
		return nil, err
	}
	r := &reader{client: client, cursors: slices.Clone(cursors), atEnd: make([]bool, len(cursors)), turns: newTurns(len(cursors))}
	slices.SortFunc(r.cursors, func(a, b cursor) int { return comparePartitions(a.Partition, b.Partition) })
	var assignment []confluent.TopicPartition
	for _, c := range r.cursors {
		r.partitions = append(r.partitions, c.Partition)
		assignment = append(assignment, at(c.Partition, c.position))
	}
	r.queue = newQueue(client.Consumer, r.partitions)
	if err := client.IncrementalAssign(assignment); err != nil {
		r.close()
		return nil, fmt.Errorf("start to fetch: %w", err)
	}
	return r, nil
}

func (r *reader) close() {
	r.queue.close()
	go r.client.close()
}

// fill adds the messages that have arrived to b, up to limit, and waits only if
// there are none. After an error, b holds the records that came before it.
func (r *reader) fill(b *buffer, limit int, wait time.Duration) (full bool, err error) {
	if b.count == 0 {
		b.reset() // it holds at most news of partitions' ends
	}
	limit = min(limit, cap(b.items))
	if len(b.items) >= limit || b.used == len(b.arena) {
		return true, nil
	}
	fresh := b.items[len(b.items):limit]
	count, bytes, wanted := r.queue.take(wait, fresh, b.arena[b.used:])
	if wanted > 0 && b.used+bytes == 0 && count == 0 {
		b.arena = make([]byte, wanted)
		count, bytes, wanted = r.queue.take(0, fresh, b.arena)
	}
	for i := range fresh[:count] {
		if err := r.advance(b, &fresh[i]); err != nil {
			return true, err
		}
		b.items = b.items[:len(b.items)+1]
	}
	b.used += bytes
	return wanted > 0 || len(b.items) == limit, nil
}

func (r *reader) advance(b *buffer, it *item) error {
	code := confluent.ErrorCode(it.error)
	i := r.find(int(it.topic), int32(it.partition))
	if i < 0 {
		return fmt.Errorf("fetch: %s", code)
	}
	c, offset := &r.cursors[i], int64(it.offset)
	switch {
	case code == confluent.ErrPartitionEOF:
		// The end may lie past the last record, behind transaction markers.
		c.position, r.atEnd[i] = max(c.position, offset), true
	case code == confluent.ErrAutoOffsetReset:
		return fmt.Errorf("fetch %s: offset %d is no longer in the partition", c.Partition, c.position)
	case code != confluent.ErrNoError:
		// librdkafka would go on past records that it cannot unpack.
		return fmt.Errorf("fetch %s from offset %d: %s", c.Partition, c.position, code)
	case offset < c.position:
		return nil // fetched both before and after a rest
	default:
		c.position, r.atEnd[i] = offset+1, false
		if offset < c.spanned {
			c.lastMillis = int64(it.millis)
		}
	}
	if c.lastMillis > c.newestMillis && c.position >= c.spanned {
		c.position = c.spanned
		return rewrittenError{c.Partition}
	}
	if code == confluent.ErrNoError && offset >= c.spanned {
		setCursor(it, i)
		b.count++
		r.turns.taken[i]++
	}
	return nil
}

// find returns the cursor of a partition, given the first cursor of its topic.
func (r *reader) find(first int, index int32) int {
	if first < 0 {
		return -1
	}
	p := data.Partition{Topic: r.partitions[first].Topic, Index: index}
	if guess := first + int(index-r.partitions[first].Index); guess >= 0 && guess < len(r.partitions) && r.partitions[guess] == p {
		return guess
	}
	if i, ok := slices.BinarySearchFunc(r.partitions, p, comparePartitions); ok {
		return i
	}
	return -1
}

// moved reports whether spans would return any.
func (r *reader) moved() bool {
	return slices.ContainsFunc(r.cursors, func(c cursor) bool { return c.position > c.spanned })
}

// spans returns the offsets taken since the last call.
func (r *reader) spans() []data.Span {
	var spans []data.Span
	for i := range r.cursors {
		if c := &r.cursors[i]; c.position > c.spanned {
			spans = append(spans, data.Span{Partition: c.Partition, TopicID: c.topicID, From: c.spanned, To: c.position})
			c.spanned = c.position
		}
	}
	return spans
}

// behind returns the partitions that have, or may have, records yet to be taken.
func (r *reader) behind() []data.Partition {
	var behind []data.Partition
	for i, p := range r.partitions {
		if r.isBehind(i) {
			behind = append(behind, p)
		}
	}
	return behind
}

func (r *reader) isBehind(i int) bool {
	if r.turns.resting[i] || r.atEnd[i] {
		return r.turns.resting[i]
	}
	c := &r.cursors[i]
	_, end, err := r.client.GetWatermarkOffsets(c.Topic, c.Index)
	return err != nil || end < 0 || c.position < end
}

func at(p data.Partition, offset int64) confluent.TopicPartition {
	return confluent.TopicPartition{Topic: &p.Topic, Partition: p.Index, Offset: confluent.Offset(offset)}
}

func partitionOf(p confluent.TopicPartition) data.Partition {
	return data.Partition{Topic: *p.Topic, Index: p.Partition}
}
