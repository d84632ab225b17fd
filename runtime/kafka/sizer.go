package kafka

import "time"

const (
	smallBatch   = 8
	batchTime    = time.Second
	maxBatchTime = 10 * time.Second
)

// sizer limits a batch to the records that can be handled in about a second, so
// that a slow model still commits often and overruns no time-out. It starts
// small, as nothing is known of the model.
type sizer struct {
	limit, most int

	// overhead is what even a small batch costs. Where that is most of the
	// second, smaller batches would be no quicker, and only get less done.
	overhead time.Duration
}

// observe takes the time that a batch took. One that was not full says nothing of larger ones.
func (s *sizer) observe(records int, full bool, took time.Duration) {
	if records == 0 {
		return
	}
	if records <= smallBatch || took < s.overhead {
		s.overhead = took
	}
	target := min(max(batchTime, 2*s.overhead), maxBatchTime)
	fitting := int(int64(records) * int64(target) / int64(max(took, 1)))
	switch {
	case took > target:
		s.limit = max(min(s.limit, fitting), smallBatch)
	case full:
		s.limit = min(max(s.limit, min(fitting, 8*records)), s.most)
	}
}
