//go:build real

package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/testkit"
)

// fault breaks something and mends it again.
type fault struct {
	name   string
	weight int
	inject func(*world, dice)
}

type dice struct{ *rand.Rand }

func (d dice) sleep(most time.Duration) { time.Sleep(time.Duration(d.Int64N(int64(most)))) }

func kinds() []fault {
	return []fault{
		{"worker: kill -9 in a COPY", 30, onWorker(func(w *worker, d dice) {
			w.inCopy(w.name, w.kill)
			d.sleep(time.Second)
			w.start()
		})},
		{"worker: kill -9", 30, onWorker(func(w *worker, d dice) {
			w.kill()
			d.sleep(time.Second)
			w.start()
		})},
		{"worker: kill -9 twice, the second time while it starts", 10, onWorker(func(w *worker, d dice) {
			w.kill()
			w.start()
			d.sleep(300 * time.Millisecond)
			w.kill()
			w.start()
		})},
		{"worker: leaves on SIGTERM, and joins again", 35, onWorker(func(w *worker, d dice) {
			w.terminate()
			d.sleep(3 * time.Second)
			w.start()
		})},
		{"worker: frozen past its session time-out", 10, onWorker(func(w *worker, d dice) {
			w.signal(syscall.SIGSTOP)
			time.Sleep(outlast)
			d.sleep(2 * time.Second)
			w.signal(syscall.SIGCONT)
		})},
		{"worker: frozen in a COPY past its session time-out", 10, onWorker(func(w *worker, d dice) {
			w.inCopy(w.name, func() { w.signal(syscall.SIGSTOP) })
			time.Sleep(outlast)
			d.sleep(4 * time.Second)
			w.signal(syscall.SIGCONT)
		})},

		{"broker: restarts", 1, onBroker(func(w *world, _ dice) { w.kafka.Stop() })},
		{"broker: kill -9, and a worker shuts down without its coordinator", 2, onBroker(func(w *world, d dice) {
			w.kafka.Kill()
			d.sleep(time.Second)
			// A worker that another fault holds may be waiting for the broker.
			workers := w.workers()
			for _, i := range d.Perm(len(workers)) {
				if worker := workers[i]; worker.TryLock() {
					worker.terminate()
					worker.start()
					worker.Unlock()
					return
				}
			}
		})},

		{"PostgreSQL: crashes", 6, onDatabase(func(w *world, d dice) { w.crashDatabase(func() { d.sleep(time.Second) }) })},
		{"PostgreSQL: down for longer than max.poll.interval.ms", 2, onDatabase(func(w *world, _ dice) {
			w.crashDatabase(func() { time.Sleep(outlast) })
		})},
		{"PostgreSQL: hangs", 5, onDatabase(hangDatabase)},
		{"PostgreSQL: read-only", 6, onDatabase(func(w *world, d dice) {
			w.exec("ALTER SYSTEM SET default_transaction_read_only = on")
			w.exec("SELECT pg_reload_conf()")
			send(w, w.proxy.refused, struct{}{})
			d.sleep(time.Second)
			w.exec("ALTER SYSTEM RESET default_transaction_read_only")
			w.exec("SELECT pg_reload_conf()")
		})},
		{"PostgreSQL: reports a full disk", 6, onDatabase(func(w *world, d dice) {
			w.exec("BEGIN READ WRITE; UPDATE disk SET is_full = true; COMMIT")
			send(w, w.proxy.refused, struct{}{})
			d.sleep(time.Second)
			w.exec("BEGIN READ WRITE; UPDATE disk SET is_full = false; COMMIT")
		})},
		{"PostgreSQL: connection cut between COMMIT and its answer", 40, func(w *world, _ dice) { send(w, w.proxy.cut, struct{}{}) }},

		{"model: too slow", 6, onModel(func(_ http.ResponseWriter, r *http.Request, _ []int) { <-r.Context().Done() })},
		{"model: 429", 6, onModel(func(w http.ResponseWriter, _ *http.Request, _ []int) { w.WriteHeader(http.StatusTooManyRequests) })},
		{"model: 500", 6, onModel(func(w http.ResponseWriter, _ *http.Request, _ []int) { w.WriteHeader(http.StatusInternalServerError) })},
		{"model: rubbish", 6, onModel(func(w http.ResponseWriter, _ *http.Request, _ []int) { fmt.Fprint(w, "<html>\x00\xff") })},
		{"model: too few results", 6, onModel(func(w http.ResponseWriter, _ *http.Request, classes []int) { answer(w, classes[1:]) })},

		{"Lambda: delivers twice at once", 12, func(w *world, _ dice) { send(w, w.lambda.mischief, w.lambda.twice) }},
		{"Lambda: delivers again in halves", 12, func(w *world, _ dice) { send(w, w.lambda.mischief, w.lambda.inHalves) }},
		{"Lambda: delivers out of order", 12, func(w *world, _ dice) { send(w, w.lambda.mischief, w.lambda.outOfOrder) }},
		{"Lambda: killed mid-batch", 12, func(w *world, _ dice) { send(w, w.lambda.mischief, w.lambda.killed) }},
	}
}

// planFaults has each kind once, and the rest by weight.
func planFaults(seed uint64, count int) []fault {
	random, plan := rand.New(rand.NewPCG(seed, 0)), kinds()
	var urn []fault
	for _, kind := range plan {
		for range kind.weight {
			urn = append(urn, kind)
		}
	}
	for len(plan) < count {
		plan = append(plan, urn[random.IntN(len(urn))])
	}
	random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	return plan
}

// inject begins a fault every interval, waits until all are mended, and counts them by kind.
func (w *world) inject(plan []fault) map[string]int {
	log, counts := openLog(w, "faults"), map[string]int{}
	var running sync.WaitGroup
	for i, f := range plan {
		d := dice{rand.New(rand.NewPCG(*seed, uint64(i+1)))}
		time.Sleep(faultInterval)
		counts[f.name]++
		running.Go(func() {
			d.sleep(faultInterval)
			began := time.Now()
			f.inject(w, d)
			fmt.Fprintln(log, began.Format(time.StampMilli), time.Since(began).Round(time.Millisecond), f.name)
		})
		if (i+1)%50 == 0 {
			fmt.Printf("%d of %d faults\n", i+1, len(plan))
		}
	}
	running.Wait()
	return counts
}

// send fails the test if nothing takes the value, so that no fault is counted that missed.
func send[T any](w *world, to chan<- T, value T) {
	select {
	case to <- value:
	case <-time.After(2 * testkit.Patience):
		w.t.Error("a fault found no traffic to disturb")
	}
}

func onWorker(do func(*worker, dice)) func(*world, dice) {
	return func(w *world, d dice) {
		workers := w.workers()
		worker := workers[d.IntN(len(workers))]
		worker.Lock()
		defer worker.Unlock()
		do(worker, d)
	}
}

// inCopy signals a process as its next rows reach the database, so while it holds its locks.
func (w *world) inCopy(process string, signal func()) {
	signalled := make(chan struct{})
	w.proxy.onCopy(process, func() {
		signal()
		<-signalled
	})
	send(w, signalled, struct{}{})
}

func onBroker(stop func(*world, dice)) func(*world, dice) {
	return func(w *world, d dice) {
		w.brokerMu.Lock()
		defer w.brokerMu.Unlock()
		stop(w, d)
		w.check(w.kafka.Start(w.t.Context()))
	}
}

func onDatabase(do func(*world, dice)) func(*world, dice) {
	return func(w *world, d dice) {
		w.databaseMu.Lock()
		defer w.databaseMu.Unlock()
		do(w, d)
	}
}

func (w *world) crashDatabase(whileDown func()) {
	w.postgres.Crash()
	whileDown()
	w.check(w.postgres.Start(w.t.Context()))
	w.db.Reset()
}

// hangDatabase stops our server's processes, the postmaster first so that it starts no more.
func hangDatabase(w *world, d dice) {
	rows, _ := w.db.Query(w.t.Context(), "SELECT pid FROM pg_stat_activity")
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	w.check(err)
	for _, pid := range append([]int{w.postgres.PID()}, pids...) {
		if syscall.Kill(pid, syscall.SIGSTOP) == nil {
			defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }()
		}
	}
	time.Sleep(time.Second)
	d.sleep(outlast)
}

func onModel(spoil spoiler) func(*world, dice) {
	return func(w *world, d dice) {
		w.modelMu.Lock()
		defer w.modelMu.Unlock()
		asked := make(chan struct{})
		noting := spoiler(func(response http.ResponseWriter, request *http.Request, classes []int) {
			take(asked)
			spoil(response, request, classes)
		})
		w.model.spoil.Store(&noting)
		send(w, asked, struct{}{})
		d.sleep(2 * time.Second)
		w.model.spoil.Store(nil)
	}
}
