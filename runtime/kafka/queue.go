package kafka

// #include "queue.h"
import "C"

import (
	"reflect"
	"time"
	"unsafe"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

// queue takes a consumer's messages in batches. Poll costs more CPU a message
// than decoding, scoring and storing it together.
//
// librdkafka's batch call is unsafe beside a seek, a pause or a rebalance. The
// queue's consumer does none of them: it is only assigned exact offsets, between takes.
type queue struct{ c *C.sluice_queue }

type item = C.sluice_item

// newQueue must come before the partitions are assigned.
func newQueue(consumer *confluent.Consumer, partitions []data.Partition) queue {
	// The binding does not export its rd_kafka_t.
	handle := reflect.ValueOf(consumer).Elem().FieldByName("handle").FieldByName("rk").UnsafePointer()
	q := queue{C.sluice_queue_new(handle)}
	for _, p := range partitions {
		C.sluice_queue_add(q.c, C.CString(p.Topic), C.int32_t(p.Index))
	}
	return q
}

// take moves messages into items and arena, neither of which may be empty. It
// returns how much of each it filled, and the size of a message that did not fit.
func (q queue) take(wait time.Duration, items []item, arena []byte) (count, bytes, wanted int) {
	taken := C.sluice_queue_take(q.c, C.int(wait.Milliseconds()),
		&items[0], C.size_t(len(items)), (*C.char)(unsafe.Pointer(&arena[0])), C.size_t(len(arena)))
	return int(taken.items), int(taken.bytes), int(taken.wanted)
}

// renew must come before the nth partition is assigned again.
func (q queue) renew(n int) { C.sluice_queue_renew(q.c, C.int32_t(n)) }

// close must come before the consumer's.
func (q queue) close() { C.sluice_queue_free(q.c) }

// setCursor gives a record its partition. Without one, an item is left out.
func setCursor(it *item, cursor int) { it.cursor = C.int32_t(cursor) }
