package kafka

import (
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"

	"github.com/sluice-ml/sluice/function/data"
)

// The most that one batch holds. A larger record gets a batch to itself.
const (
	batchBytes   = 5 << 20
	batchRecords = 16_384

	// A group is written once for each batch that touches it, so aggregates gain from larger ones.
	groupedBatchRecords = 4 * batchRecords
)

// buffer is the memory of one batch, used again for later ones.
type buffer struct {
	usual []byte
	arena []byte // usual, or a larger one for a single record
	items []item
	used  int // bytes of the arena
	count int // items that are records

	records []data.Record
	headers []data.Header
	names   map[string]string // header names, which mostly repeat
}

func newBuffer(arena []byte, records int) *buffer {
	return &buffer{usual: arena, arena: arena, items: make([]item, 0, records), names: map[string]string{}}
}

func (b *buffer) reset() { b.arena, b.items, b.used, b.count = b.usual, b.items[:0], 0, 0 }

// mapBuffers returns n buffers for batches of so many records. Their arenas lie
// outside Go's heap, where the collector would allow as much garbage again.
func mapBuffers(n, records int) (buffers []*buffer, unmap func(), err error) {
	memory, err := syscall.Mmap(-1, 0, n*batchBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return nil, nil, fmt.Errorf("reserve memory for batches: %w", err)
	}
	for arena := range slices.Chunk(memory, batchBytes) {
		buffers = append(buffers, newBuffer(arena, records))
	}
	return buffers, func() { _ = syscall.Munmap(memory) }, nil
}

// unpack returns the records in the order of the partitions, which saves the
// function a sort. They are valid until the buffer is filled again.
func (b *buffer) unpack(partitions []data.Partition) []data.Record {
	next := make([]int, len(partitions)+1)
	for i := range b.items {
		if it := &b.items[i]; it.cursor >= 0 {
			next[it.cursor+1]++
		}
	}
	for i := range partitions {
		next[i+1] += next[i]
	}
	if cap(b.records) < b.count {
		b.records = make([]data.Record, min(b.count+b.count/4, cap(b.items)))
	}
	b.records, b.headers = b.records[:b.count], b.headers[:0]

	arena := unread(b.arena)
	for i := range b.items {
		it := &b.items[i]
		key, value := arena.cut(int32(it.key_size)), arena.cut(int32(it.value_size))
		headers := b.cutHeaders(&arena, int(it.headers))
		if it.cursor < 0 {
			continue
		}
		p := &partitions[it.cursor]
		b.records[next[it.cursor]] = data.Record{
			Topic: p.Topic, Partition: p.Index, Offset: int64(it.offset), Millis: max(int64(it.millis), 0),
			Key: key, Value: value, Headers: headers,
		}
		next[it.cursor]++
	}
	return b.records
}

func (b *buffer) cutHeaders(arena *unread, count int) []data.Header {
	if count == 0 {
		return nil
	}
	first := len(b.headers)
	for range count {
		nameSize, valueSize := arena.size(), arena.size()
		b.headers = append(b.headers, data.Header{Key: b.name(arena.cut(nameSize)), Value: arena.cut(valueSize)})
	}
	return b.headers[first:len(b.headers):len(b.headers)]
}

func (b *buffer) name(bytes []byte) string {
	name, ok := b.names[string(bytes)]
	if !ok {
		name = string(bytes)
		if len(b.names) < 256 {
			b.names[name] = name
		}
	}
	return name
}

// unread is the rest of an arena.
type unread []byte

func (u *unread) cut(size int32) []byte {
	if size < 0 {
		return nil
	}
	bytes := (*u)[:size:size]
	*u = (*u)[size:]
	return bytes
}

func (u *unread) size() int32 { return int32(binary.NativeEndian.Uint32(u.cut(4))) }
