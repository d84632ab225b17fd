package produce

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// ShowProgress reports on w until stop is called: in place on a terminal, and
// else in a line now and then. The total is 0 if unknown.
func ShowProgress(w io.Writer, terminal bool, tally *Tally, total int64) (stop func()) {
	every, prefix, suffix := 5*time.Second, "", "\n"
	if terminal {
		every, prefix, suffix = 200*time.Millisecond, "\r\x1b[K", ""
	}
	began, ticker, done := time.Now(), time.NewTicker(every), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		defer ticker.Stop()
		for {
			select {
			case <-done:
				fmt.Fprint(w, prefix)
				return
			case <-ticker.C:
			}
			count, share := tally.Delivered(), ""
			if total > 0 {
				share = fmt.Sprintf(" of %d (%d%%)", total, 100*count/total)
			}
			fmt.Fprintf(w, "%s%d%s delivered, %.0f a second%s", prefix, count, share, float64(count)/time.Since(began).Seconds(), suffix)
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}
