package pubsubfake

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	responseMessages = 1000
	responseBytes    = 1 << 20
	pollEvery        = 5 * time.Millisecond
)

// subscriber replaces pstest's StreamingPull, which sends messages one by one
// on a timer and ignores flow control. This one is built on pstest's Pull: it
// sends batches, and keeps to the client's limit on unanswered messages.
type subscriber struct {
	*pstest.GServer

	acknowledged atomic.Int64
	losing       atomic.Bool

	mu   sync.Mutex
	held map[string]*stream // by ack id
}

type stream struct{ held atomic.Int64 }

func (s *subscriber) Acknowledge(ctx context.Context, request *pubsubpb.AcknowledgeRequest) (*emptypb.Empty, error) {
	defer s.acknowledged.Add(int64(len(request.GetAckIds())))
	defer s.release(request.GetAckIds())
	if s.losing.Load() {
		return new(emptypb.Empty), nil
	}
	return s.GServer.Acknowledge(ctx, request)
}

func (s *subscriber) ModifyAckDeadline(ctx context.Context, request *pubsubpb.ModifyAckDeadlineRequest) (*emptypb.Empty, error) {
	if request.GetAckDeadlineSeconds() == 0 {
		defer s.release(request.GetAckIds())
	}
	return s.GServer.ModifyAckDeadline(ctx, request)
}

func (s *subscriber) hold(by *stream, messages []*pubsubpb.ReceivedMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range messages {
		s.held[m.GetAckId()] = by
	}
	by.held.Add(int64(len(messages)))
}

func (s *subscriber) release(ackIDs []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ackIDs {
		if by := s.held[id]; by != nil {
			by.held.Add(-1)
			delete(s.held, id)
		}
	}
}

func (s *subscriber) StreamingPull(client pubsubpb.Subscriber_StreamingPullServer) error {
	ctx := client.Context()
	first, err := client.Recv()
	if err != nil {
		return err
	}
	name := first.GetSubscription()
	subscription, err := s.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
	if err != nil {
		return err
	}
	properties := &pubsubpb.StreamingPullResponse_SubscriptionProperties{
		ExactlyOnceDeliveryEnabled: subscription.GetEnableExactlyOnceDelivery(),
		MessageOrderingEnabled:     subscription.GetEnableMessageOrdering(),
	}
	send := func(messages []*pubsubpb.ReceivedMessage) error {
		return client.Send(&pubsubpb.StreamingPullResponse{ReceivedMessages: messages, SubscriptionProperties: properties})
	}
	limit := first.GetMaxOutstandingMessages()
	if limit <= 0 || limit > 1<<20 {
		limit = 1 << 20
	}

	pings, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() { ended <- s.listen(client, name, pings) }()
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for this := new(stream); err == nil; {
		select {
		case err = <-ended:
		case <-pings:
			if first.GetProtocolVersion() > 0 {
				err = send(nil)
			}
		case <-poll.C:
			if room := limit - this.held.Load(); room > 0 {
				err = s.deliver(ctx, this, name, int32(room), send)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *subscriber) deliver(ctx context.Context, to *stream, name string, room int32, send func([]*pubsubpb.ReceivedMessage) error) error {
	pulled, err := s.Pull(ctx, &pubsubpb.PullRequest{Subscription: name, MaxMessages: room, ReturnImmediately: true}) //nolint:staticcheck // pstest would wait 500 ms
	if err != nil {
		return err
	}
	messages := pulled.GetReceivedMessages()
	for i, m := range messages { // pstest rewrites its own when the lease ends
		messages[i] = &pubsubpb.ReceivedMessage{AckId: m.GetAckId(), Message: m.GetMessage(), DeliveryAttempt: m.GetDeliveryAttempt()}
	}
	s.hold(to, messages)
	for len(messages) > 0 {
		count := 0
		for bytes := 0; count < min(len(messages), responseMessages) && bytes < responseBytes; count++ {
			bytes += len(messages[count].GetMessage().GetData())
		}
		if err := send(messages[:count]); err != nil {
			return err
		}
		messages = messages[count:]
	}
	return nil
}

// listen takes what a client sends on its stream: answers, or pings.
func (s *subscriber) listen(client pubsubpb.Subscriber_StreamingPullServer, name string, pings chan<- struct{}) error {
	ctx := client.Context()
	for {
		request, err := client.Recv()
		if err != nil {
			return err
		}
		if _, err := s.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: name, AckIds: request.GetAckIds()}); err != nil {
			return err
		}
		ids, seconds := request.GetModifyDeadlineAckIds(), request.GetModifyDeadlineSeconds()
		for i := range min(len(ids), len(seconds)) {
			change := &pubsubpb.ModifyAckDeadlineRequest{Subscription: name, AckIds: ids[i : i+1], AckDeadlineSeconds: seconds[i]}
			if _, err := s.ModifyAckDeadline(ctx, change); err != nil {
				return err
			}
		}
		if len(request.GetAckIds())+len(ids) == 0 {
			select {
			case pings <- struct{}{}:
			default:
			}
		}
	}
}
