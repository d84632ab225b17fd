// Takes messages from librdkafka a batch at a time, which confluent-kafka-go cannot.

#include <stddef.h>
#include <stdint.h>

// A message whose key, value and headers lie one after another in the arena.
// A header is two native int32 lengths, its name and its value. -1 is null.
typedef struct {
  int64_t offset, millis;
  int32_t topic, partition; // topic is the first add that named it, or -1
  int32_t error;            // if set, the value is its text
  int32_t key_size, value_size, headers;
  int32_t cursor; // the caller's own; -1 at first
} sluice_item;

typedef struct {
  size_t items, bytes;
  size_t wanted; // the size of the next message, if it did not fit
} sluice_taken;

typedef struct sluice_queue sluice_queue;

sluice_queue *sluice_queue_new(void *client);
void sluice_queue_free(sluice_queue *q);

// Sends a partition's messages to the queue. Call it before the partition is
// assigned. The queue frees topic.
void sluice_queue_add(sluice_queue *q, char *topic, int32_t partition);

// Does so again for the nth partition added, which librdkafka may have made anew while it was not assigned.
void sluice_queue_renew(sluice_queue *q, int32_t n);

// Waits up to wait_ms for a first message, then takes what is there and fits.
sluice_taken sluice_queue_take(sluice_queue *q, int wait_ms, sluice_item *items, size_t most, char *arena, size_t room);
