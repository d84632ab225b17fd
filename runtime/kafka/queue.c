#include "queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

// The part of librdkafka's stable ABI that is used here. confluent-kafka-go
// links the library, but keeps its header off other packages' include path.
typedef struct {
  int err;
  void *rkt;
  int32_t partition;
  void *payload;
  size_t len;
  void *key;
  size_t key_len;
  int64_t offset;
  void *_private;
} rd_kafka_message_t;

void *rd_kafka_queue_new(void *rk);
void *rd_kafka_queue_get_partition(void *rk, const char *topic, int32_t partition);
void rd_kafka_queue_forward(void *src, void *dst);
void rd_kafka_queue_destroy(void *rkqu);
ssize_t rd_kafka_consume_batch_queue(void *rkqu, int timeout_ms, rd_kafka_message_t **messages, size_t size);
int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *m, int *type);
int rd_kafka_message_headers(const rd_kafka_message_t *m, void **headers);
int rd_kafka_header_get_all(const void *headers, size_t i, const char **name, const void **value, size_t *size);
const char *rd_kafka_topic_name(const void *rkt);
void rd_kafka_message_destroy(rd_kafka_message_t *m);

enum { CHUNK = 256 }; // small enough for its messages to stay in the CPU's cache

struct sluice_queue {
  void *client, *queue;

  struct {
    char *topic;
    int32_t partition;
    void *queue;
  } *sources;
  int32_t source_count;

  void *last_rkt;
  int32_t last_topic;

  rd_kafka_message_t *chunk[CHUNK]; // [next, end) are off the queue but not yet taken
  ssize_t next, end;
};

sluice_queue *sluice_queue_new(void *client) {
  sluice_queue *q = calloc(1, sizeof *q);
  if (!q) abort();
  q->client = client;
  q->queue = rd_kafka_queue_new(client);
  q->last_topic = -1;
  return q;
}

void sluice_queue_add(sluice_queue *q, char *topic, int32_t partition) {
  q->sources = realloc(q->sources, (q->source_count + 1) * sizeof *q->sources);
  if (!q->sources) abort();
  int32_t n = q->source_count++;
  q->sources[n].topic = topic;
  q->sources[n].partition = partition;
  q->sources[n].queue = NULL;
  sluice_queue_renew(q, n);
}

void sluice_queue_renew(sluice_queue *q, int32_t n) {
  if (q->sources[n].queue) rd_kafka_queue_destroy(q->sources[n].queue);
  q->sources[n].queue = rd_kafka_queue_get_partition(q->client, q->sources[n].topic, q->sources[n].partition);
  rd_kafka_queue_forward(q->sources[n].queue, q->queue);
}

void sluice_queue_free(sluice_queue *q) {
  while (q->next < q->end) rd_kafka_message_destroy(q->chunk[q->next++]);
  for (int32_t i = 0; i < q->source_count; i++) {
    rd_kafka_queue_forward(q->sources[i].queue, NULL);
    rd_kafka_queue_destroy(q->sources[i].queue);
    free(q->sources[i].topic);
  }
  rd_kafka_queue_destroy(q->queue);
  free(q->sources);
  free(q);
}

static int32_t first_source(sluice_queue *q, void *rkt) {
  if (rkt != q->last_rkt) {
    q->last_rkt = rkt;
    q->last_topic = -1;
    for (int32_t i = 0; rkt && i < q->source_count && q->last_topic < 0; i++)
      if (!strcmp(q->sources[i].topic, rd_kafka_topic_name(rkt))) q->last_topic = i;
  }
  return q->last_topic;
}

// Copies only what fits, but always counts.
static void put(char *arena, size_t room, size_t *at, const void *bytes, size_t size) {
  if (!bytes) return;
  if (*at + size <= room) memcpy(arena + *at, bytes, size);
  *at += size;
}

static size_t copy(sluice_queue *q, const rd_kafka_message_t *m, sluice_item *item, char *arena, size_t room) {
  *item = (sluice_item){
      .offset = m->offset,
      .topic = first_source(q, m->rkt),
      .partition = m->partition,
      .error = m->err,
      .cursor = -1,
      .key_size = m->key ? (int32_t)m->key_len : -1,
      .value_size = m->payload ? (int32_t)m->len : -1,
  };
  size_t at = 0;
  put(arena, room, &at, m->key, m->key_len);
  put(arena, room, &at, m->payload, m->len);
  if (m->err) return at;

  item->millis = rd_kafka_message_timestamp(m, NULL);
  void *headers;
  if (rd_kafka_message_headers(m, &headers)) return at;
  const char *name;
  const void *value;
  size_t size;
  for (; !rd_kafka_header_get_all(headers, item->headers, &name, &value, &size); item->headers++) {
    int32_t sizes[2] = {(int32_t)strlen(name), value ? (int32_t)size : -1};
    put(arena, room, &at, sizes, sizeof sizes);
    put(arena, room, &at, name, sizes[0]);
    put(arena, room, &at, value, size);
  }
  return at;
}

sluice_taken sluice_queue_take(sluice_queue *q, int wait_ms, sluice_item *items, size_t most, char *arena, size_t room) {
  sluice_taken taken = {0};
  while (taken.items < most) {
    if (q->next == q->end) {
      q->next = 0;
      q->end = rd_kafka_consume_batch_queue(q->queue, 0, q->chunk, CHUNK);
      // A call with a time-out waits to fill its array, so it asks for one.
      if (q->end <= 0 && wait_ms && !taken.items) q->end = rd_kafka_consume_batch_queue(q->queue, wait_ms, q->chunk, 1);
      if (q->end <= 0) {
        q->end = 0;
        break;
      }
    }
    size_t size = copy(q, q->chunk[q->next], &items[taken.items], arena + taken.bytes, room - taken.bytes);
    if (size > room - taken.bytes) {
      taken.wanted = size;
      break;
    }
    rd_kafka_message_destroy(q->chunk[q->next++]);
    taken.items++;
    taken.bytes += size;
  }
  return taken;
}
