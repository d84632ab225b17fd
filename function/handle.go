// Package function scores a batch of records and stores the results exactly
// once. It knows nothing of brokers or of the environment: its models and its
// store are passed in, and it keeps nothing between calls but caches.
package function

import (
	"context"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

type (
	// Event is one delivery of records.
	Event = data.Event
	// Result says what became of them.
	Result = data.Result
)

// Handler is what a runtime calls, and it may do so concurrently.
//
// A nil error means that every record is settled, so the event may be
// acknowledged. Any other means that it must be delivered again, which is always
// safe, unless data.IsPermanent says that a person has to act first. A bad
// record is never an error: it is a dead letter in the Result.
type Handler func(context.Context, Event) (Result, error)

// Handle decodes, predicts and inserts. It is a Handler.
func (f *Function) Handle(ctx context.Context, event Event) (Result, error) {
	batch := data.NewBatch(event, time.Now())

	if err := f.decode(ctx, batch); err != nil {
		return Result{}, err
	}
	decoded := time.Now()

	if err := f.plan.Predict(ctx, batch); err != nil {
		return Result{}, err
	}
	predicted := time.Now()

	if event.After != nil {
		if err := event.After(ctx); err != nil {
			return Result{}, err
		}
	}
	turn := time.Now()

	result, err := f.insert(ctx, batch)
	result.Decode, result.Predict, result.Insert = decoded.Sub(batch.Received), predicted.Sub(decoded), time.Since(turn)
	return result, err
}
