package pubsub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/pubsub/push"
)

// bodyBytesInFlight bounds the bodies that are being read or stored.
const bodyBytesInFlight = 128 << 20

// servePush stops taking requests when ctx ends, and abandons those in hand when work does.
func (r *runner) servePush(ctx, work context.Context) error {
	if r.Drain {
		return data.Permanentf("--drain does not go with --push: an endpoint cannot tell that it has caught up")
	}
	address, guard, err := r.pushGuard()
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("--push: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /", &endpoint{runner: r, guard: guard, bodies: semaphore.NewWeighted(bodyBytesInFlight)})
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(r.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		IdleTimeout: 620 * time.Second, // longer than that of Google's front ends
	}
	r.Log.Info("taking push requests", "address", listener.Addr().String(), "verified", r.Audience != "")
	r.SetReady(true)

	// Batches go on being committed until the last request has its answer.
	serving, served := context.WithCancel(work)
	defer served()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		return r.commitBatches(serving, func(records []data.Record) (bool, error) { return r.commitOnce(work, records) })
	})
	<-ctx.Done()
	r.SetReady(false)
	if server.Shutdown(work) != nil {
		_ = server.Close() // Pub/Sub sends again what got no answer
	}
	served()
	return group.Wait()
}

// commitOnce leaves retries to Pub/Sub, which also slows down when it is refused.
func (r *runner) commitOnce(ctx context.Context, records []data.Record) (stored bool, err error) {
	_, err = r.Handle(ctx, data.Event{Records: records})
	if err != nil && !data.IsPermanent(err) {
		r.Log.Warn("could not store a batch; Pub/Sub will send it again", "messages", len(records), "error", err)
		return false, nil
	}
	return err == nil, err
}

type endpoint struct {
	*runner
	guard  guard
	bodies *semaphore.Weighted
}

// answer is the receipt of a pushed message.
type answer chan bool

func (a answer) Ack()  { a <- true }
func (a answer) Nack() { a <- false }

var errNotStored = errors.New("not stored: send it again")

// ServeHTTP acknowledges with 204. Pub/Sub retries after any other status here,
// so a refusal loses nothing.
func (e *endpoint) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	status, err := e.take(w, request)
	if err == nil {
		w.WriteHeader(status)
		return
	}
	if !errors.Is(err, errNotStored) {
		e.Log.Warn("refused a push request", "status", status, "error", err)
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if errors.As(err, new(private)) {
		err = errors.New("not accepted: the server's log says why")
	}
	http.Error(w, err.Error(), status)
}

// private is an error for the log alone, since it describes the settings.
type private struct{ error }

func (e *endpoint) take(w http.ResponseWriter, request *http.Request) (int, error) {
	if status, err := e.guard(request); err != nil {
		return status, private{err}
	}
	size := request.ContentLength
	if size > push.MaxBodyBytes {
		return http.StatusRequestEntityTooLarge, push.ErrTooLarge
	} else if size < 0 {
		size = push.MaxBodyBytes
	}
	if e.bodies.Acquire(request.Context(), size) != nil {
		return http.StatusServiceUnavailable, errNotStored
	}
	defer func() { e.bodies.Release(size) }()
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, push.MaxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return http.StatusRequestEntityTooLarge, push.ErrTooLarge
	} else if err != nil {
		return http.StatusBadRequest, fmt.Errorf("read the body: %w", err)
	}
	e.bodies.Release(size - int64(len(body)))
	size = int64(len(body))

	message, err := push.Parse(body)
	if err != nil {
		return http.StatusBadRequest, err
	}
	s := e.route(message.Subscription)
	if s == nil {
		return http.StatusNotFound, fmt.Errorf("the pipeline reads no subscription %.300q: check PUBSUB_SUBSCRIPTION and the project", message.Subscription)
	}
	stored := make(answer, 1)
	e.queue.add(delivery{message.Record(s.name, s.dedupAttribute), stored})
	if !<-stored {
		return http.StatusServiceUnavailable, errNotStored
	}
	return http.StatusNoContent, nil
}

// route finds the subscription that a body names. A short name in the pipeline
// stands for that subscription in our project, or in any if none is set.
func (e *endpoint) route(fullName string) *subscription {
	for _, s := range e.subscriptions {
		if s.name == fullName {
			return s
		}
	}
	for _, s := range e.subscriptions {
		if s.name == path.Base(fullName) && (e.Project == "" || fullName == "projects/"+e.Project+"/subscriptions/"+s.name) {
			return s
		}
	}
	return nil
}
