package lambda

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/sluice-ml/sluice/function"
	"github.com/sluice-ml/sluice/function/store"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/lambda/msk"
)

// A tenth of an invocation's time, up to maxReserve, is kept for giving up.
const maxReserve = 5 * time.Second

// Handler answers invocations. It is a lambda.Handler of aws-lambda-go.
type Handler struct {
	app     *config.App
	handle  function.Handler
	metrics embeddedMetrics
	readers sync.Pool // of *msk.Reader, for their memory
}

// Response counts what became of an event's records.
type Response struct {
	Stored      int `json:"stored"`
	Duplicates  int `json:"duplicates"`
	Skipped     int `json:"skipped"`
	DeadLetters int `json:"dead_letters"`
}

// Invoke stores an event. Any error fails the whole of it, so that Lambda
// delivers it again: a partial response would let later offsets overtake it.
func (h *Handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	reader, _ := h.readers.Get().(*msk.Reader)
	if reader == nil {
		reader = new(msk.Reader)
	}
	defer h.readers.Put(reader)
	records, err := reader.Read(payload)
	if err != nil {
		return nil, fmt.Errorf("read the event: %w", err)
	}

	work, cancel := beforeDeadline(ctx)
	defer cancel()
	result, err := h.handle(work, function.Event{Records: records})
	if err != nil {
		h.awaitHangUp(ctx)
		if work.Err() != nil {
			return nil, fmt.Errorf("gave up before the function's time-out, and Lambda will deliver these %d records again "+
				"(if nothing is down, lower BatchSize or raise Timeout): %w", len(records), err)
		}
		return nil, err
	}

	h.warn(result)
	if err := h.metrics.write(time.Now(), records, result); err != nil {
		h.app.Log.Warn("cannot write metrics", "error", err)
	}
	return json.Marshal(Response{
		Stored: result.Stored, Duplicates: result.Duplicates, Skipped: result.Skipped, DeadLetters: len(result.DeadLetters),
	})
}

func beforeDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, set := ctx.Deadline()
	if !set {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, maxReserve)))
}

// awaitHangUp waits for pgx, which cancels and closes an abandoned connection in
// the background. Lambda freezes the process as soon as it has answered, and the
// transaction would keep its locks from the retry, which may run elsewhere.
func (h *Handler) awaitHangUp(ctx context.Context) {
	ctx, cancelEarly := beforeDeadline(ctx)
	defer cancelEarly()
	ctx, cancel := context.WithTimeout(ctx, maxReserve)
	defer cancel()
	for h.app.Pool.Stat().AcquiredConns() > 0 && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
}

func (h *Handler) warn(result function.Result) {
	if len(result.DeadLetters) > 0 {
		first := result.DeadLetters[0]
		h.app.Log.Warn("records became dead letters; see `sluice dead-letters list`", "count", len(result.DeadLetters),
			"topic", first.Topic, "partition", first.Partition, "offset", first.Offset, "stage", first.Stage, "reason", first.Reason)
	}
	for _, gap := range result.Gaps {
		if gap.To-gap.From > store.MarkerGap {
			h.app.Log.Warn("offsets were passed over: unless the topic is compacted or they were aborted, "+
				"disable the trigger, run `sluice offsets --lambda` and enable it again",
				"partition", gap.String(), "from", gap.From, "to", gap.To-1)
		}
	}
	for _, partition := range result.Restarted {
		h.app.Log.Warn("offsets have begun again, as when a topic is made anew; its records are stored as new", "partition", partition.String())
	}
}

// Close frees the models and the connections.
func (h *Handler) Close() { h.app.Close() }
