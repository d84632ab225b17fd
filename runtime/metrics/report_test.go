package metrics

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ml/sluice/function/data"
)

func TestTheLastProgressLineHasNoStaleLag(t *testing.T) {
	now := Snapshot{Stored: 45, Lag: map[data.Partition]int64{{Topic: "wines"}: 45}}
	for last, want := range map[bool]string{false: "per_second=45 lag=45\n", true: "per_second=45\n"} {
		var logged strings.Builder
		logChange(slog.New(slog.NewTextHandler(&logged, nil)), Snapshot{}, now, time.Second, last)
		if !strings.HasSuffix(logged.String(), want) {
			t.Errorf("last is %v: logged %q, want it to end in %q", last, &logged, want)
		}
	}
}
