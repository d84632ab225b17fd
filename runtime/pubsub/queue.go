package pubsub

import (
	"sync"

	"github.com/sluice-ml/sluice/function/data"
)

// batchBytes ends a batch of large messages early.
const batchBytes = 32 << 20

// receipt answers the sender of a message. After Nack it comes again.
type receipt interface {
	Ack()
	Nack()
}

type delivery struct {
	record  data.Record
	receipt receipt
}

// queue gathers the next batch while one is being stored. It holds one batch at
// most, and then makes senders wait. Every delivery gets exactly one answer.
type queue struct {
	limit  int
	filled chan struct{} // signalled when the next batch gets its first message

	mu     sync.Mutex
	room   sync.Cond
	next   []delivery
	bytes  int
	closed bool

	spare []delivery // only the committing goroutine touches it
}

func newQueue(limit int) *queue {
	q := &queue{limit: limit, filled: make(chan struct{}, 1)}
	q.room.L = &q.mu
	return q
}

func (q *queue) add(d delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && (len(q.next) >= q.limit || q.bytes >= batchBytes) {
		q.room.Wait()
	}
	if q.closed {
		d.receipt.Nack()
		return
	}
	q.next = append(q.next, d)
	q.bytes += len(d.record.Value)
	if len(q.next) == 1 {
		select {
		case q.filled <- struct{}{}:
		default:
		}
	}
}

// take returns the batch so far, which must be settled before the next take.
func (q *queue) take() []delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.next) == 0 {
		return nil
	}
	batch := q.next
	q.next, q.spare, q.bytes = q.spare, nil, 0
	q.room.Broadcast()
	return batch
}

func (q *queue) settle(batch []delivery, stored bool) {
	for i := range batch {
		if stored {
			batch[i].receipt.Ack()
		} else {
			batch[i].receipt.Nack()
		}
	}
	clear(batch)
	q.spare = batch[:0]
}

// close hands back what is waiting, and whatever comes later.
func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.room.Broadcast()
	q.mu.Unlock()
	q.settle(q.take(), false)
}
