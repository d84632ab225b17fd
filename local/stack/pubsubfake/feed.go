package pubsubfake

import (
	"context"
	"time"
)

// Feed describes a run of messages.
type Feed struct {
	Topic   string
	Message func(i int) Message
	Count   int     // 0 for no end
	Rate    float64 // messages a second; 0 for no limit

	// Backlog, if set, is how far the feed may run ahead of acknowledgements.
	// pstest walks its whole backlog every 10 ms, so a benchmark that published
	// everything first would measure the server.
	Backlog int
}

// Feed publishes until the count is reached or ctx ends, which is no error.
func (s *Server) Feed(ctx context.Context, feed Feed) error {
	began, acknowledgedBefore := time.Now(), s.subscriber.acknowledged.Load()
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	var messages []Message
	for sent := 0; ctx.Err() == nil && (feed.Count == 0 || sent < feed.Count); {
		due := sent + responseMessages
		if feed.Count > 0 {
			due = min(due, feed.Count)
		}
		if feed.Rate > 0 {
			due = min(due, 1+int(time.Since(began).Seconds()*feed.Rate))
		}
		if feed.Backlog > 0 {
			due = min(due, int(s.subscriber.acknowledged.Load()-acknowledgedBefore)+feed.Backlog)
		}
		if due <= sent {
			<-poll.C
			continue
		}
		for messages = messages[:0]; sent < due; sent++ {
			messages = append(messages, feed.Message(sent))
		}
		if _, err := s.Publish(feed.Topic, messages...); err != nil {
			return err
		}
	}
	return nil
}
