// Package pubsubfake is an embedded Pub/Sub server for the demo, tests and
// benchmarks. Google's pstest keeps the topics, subscriptions and leases.
//
// Like pstest, it keeps every message in memory, drops those that wait for ten
// minutes, never pushes, and begins its message ids at m0 each time it starts.
package pubsubfake

import (
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
)

// Project holds the topics and subscriptions. Clients of an emulator assume it.
const Project = "local"

// maxRequestBytes is Pub/Sub's limit on a request.
const maxRequestBytes = 10_000_000

// Server is a running fake. Its methods take short names.
type Server struct {
	pstest     *pstest.Server
	grpc       *grpc.Server
	addr       string
	subscriber *subscriber
	skew       atomic.Int64
	counting   sync.Mutex
	close      sync.Once
}

// Start listens at addr, or on a free loopback port if that is empty.
func Start(addr string) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", cmp.Or(addr, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	s := &Server{
		pstest: pstest.NewServerWithAddress("127.0.0.1:0"),
		grpc:   grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestBytes)),
		addr:   listener.Addr().String(),
	}
	s.pstest.SetTimeNowFunc(func() time.Time { return time.Now().Add(time.Duration(s.skew.Load())) })
	s.subscriber = &subscriber{GServer: &s.pstest.GServer, held: map[string]*stream{}}
	pubsubpb.RegisterPublisherServer(s.grpc, &s.pstest.GServer)
	pubsubpb.RegisterSubscriberServer(s.grpc, s.subscriber)
	go s.grpc.Serve(listener) //nolint:errcheck // it ends with Close
	return s, nil
}

// Addr is the value for PUBSUB_EMULATOR_HOST.
func (s *Server) Addr() string { return s.addr }

// Close stops the server.
func (s *Server) Close() {
	s.close.Do(func() {
		s.grpc.Stop()
		_ = s.pstest.Close() // it returns no error
	})
}

// Create makes a topic and subscriptions to it.
func (s *Server) Create(topic string, subscriptions ...string) error {
	ctx := context.Background()
	if _, err := s.pstest.GServer.CreateTopic(ctx, &pubsubpb.Topic{Name: topicName(topic)}); err != nil {
		return err
	}
	for _, name := range subscriptions {
		subscription := &pubsubpb.Subscription{Name: "projects/" + Project + "/subscriptions/" + name, Topic: topicName(topic), AckDeadlineSeconds: 10}
		if _, err := s.pstest.GServer.CreateSubscription(ctx, subscription); err != nil {
			return err
		}
	}
	return nil
}

func topicName(topic string) string { return "projects/" + Project + "/topics/" + topic }

// Message is what a publisher sends.
type Message struct {
	Data        []byte
	Attributes  map[string]string
	OrderingKey string
}

// Publish adds messages to a topic and returns their ids.
func (s *Server) Publish(topic string, messages ...Message) ([]string, error) {
	request := &pubsubpb.PublishRequest{Topic: topicName(topic), Messages: make([]*pubsubpb.PubsubMessage, len(messages))}
	for i, m := range messages {
		request.Messages[i] = &pubsubpb.PubsubMessage{Data: m.Data, Attributes: m.Attributes, OrderingKey: m.OrderingKey}
	}
	response, err := s.pstest.GServer.Publish(context.Background(), request)
	return response.GetMessageIds(), err
}

// Unacknowledged counts the messages that no subscriber has acknowledged.
func (s *Server) Unacknowledged() int {
	unacknowledged, _ := s.count()
	return unacknowledged
}

// Deliveries counts the times that a message was handed to a subscriber.
func (s *Server) Deliveries() int {
	_, deliveries := s.count()
	return deliveries
}

func (s *Server) count() (unacknowledged, deliveries int) {
	s.counting.Lock() // Messages writes to what it returns
	defer s.counting.Unlock()
	for _, m := range s.pstest.Messages() {
		if deliveries += m.Deliveries; m.Acks == 0 {
			unacknowledged++
		}
	}
	return unacknowledged, deliveries
}

// ExpireLeases moves the server's clock past a ten-second lease, so that what
// a killed subscriber held comes again at once.
func (s *Server) ExpireLeases() { s.skew.Add(int64(11 * time.Second)) }

// LoseAcknowledgements makes the server forget those that come, so that their
// messages are delivered again, as the service's sometimes are.
func (s *Server) LoseAcknowledgements(lose bool) { s.subscriber.losing.Store(lose) }
