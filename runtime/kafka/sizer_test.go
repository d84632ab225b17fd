package kafka

import (
	"testing"
	"time"
)

func TestBatchesSettleAtASizeThatSuitsTheWork(t *testing.T) {
	type cost struct{ fixed, each time.Duration }
	fast, slow := cost{time.Millisecond, 3 * time.Microsecond}, cost{time.Millisecond, 5 * time.Millisecond}
	for name, c := range map[string]struct {
		costs       []cost // each for thirty batches
		least, most int
	}{
		"a fast model":                 {[]cost{fast}, batchRecords, batchRecords},
		"200 records a second":         {[]cost{slow}, 150, 200},
		"a model that turns slow":      {[]cost{fast, slow}, 150, 200},
		"a model that recovers":        {[]cost{slow, fast}, batchRecords, batchRecords},
		"a record a second":            {[]cost{{0, time.Second}}, smallBatch, 10},
		"a database that turns remote": {[]cost{fast, {2 * time.Second, 3 * time.Microsecond}}, batchRecords, batchRecords},
	} {
		s := sizer{limit: smallBatch, most: batchRecords}
		for _, cost := range c.costs {
			for range 30 {
				s.observe(s.limit, true, cost.fixed+cost.each*time.Duration(s.limit))
			}
		}
		if s.limit < c.least || s.limit > c.most {
			t.Errorf("%s: batches of %d, want %d to %d", name, s.limit, c.least, c.most)
		}
	}
}

func TestOnlyAggregatesGetTheLargerBatches(t *testing.T) {
	for grouped, want := range map[bool]int{false: 16_384, true: 65_536} {
		s := sizer{limit: smallBatch, most: Options{Grouped: grouped}.largestBatch()}
		for range 10 {
			s.observe(s.limit, true, time.Millisecond)
		}
		if s.limit != want {
			t.Errorf("grouped %t: batches of %d, want %d", grouped, s.limit, want)
		}
	}
}
