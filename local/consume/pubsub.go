package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	google "cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/runtime/pubsub"
	"github.com/sluice-ml/sluice/runtime/pubsub/push"
)

// pullMessages is the most that Pub/Sub gives in one answer.
const pullMessages = 1000

// PubSubOptions say what to read.
type PubSubOptions struct {
	Subscriptions []string

	// CreateOn, if set, is a topic to make, with the subscriptions to it.
	CreateOn string

	// Started, if set, is called once a message that is published will be read.
	Started func()
}

// PubSub reads subscriptions, and acknowledges what has been written. It asks
// for each batch, since a stream would lease more than a count needs.
func PubSub(connection pubsub.Connection, options PubSubOptions) Source {
	return func(ctx context.Context, r *Receiver) error {
		fullNames := make([]string, len(options.Subscriptions))
		for i, name := range options.Subscriptions {
			var err error
			if fullNames[i], err = connection.SubscriptionName(name); err != nil {
				return err
			}
		}
		client, err := connection.Connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := find(ctx, connection, client, options.CreateOn, fullNames); err != nil {
			return err
		}
		if options.Started != nil {
			options.Started()
		}
		r.awaitRecords()
		p := &puller{client: client, receiver: r}
		group, ctx := errgroup.WithContext(ctx)
		for i, name := range options.Subscriptions {
			group.Go(func() error { return p.pull(ctx, name, fullNames[i]) })
		}
		return group.Wait()
	}
}

func find(ctx context.Context, connection pubsub.Connection, client *google.Client, createOn string, subscriptions []string) error {
	if createOn != "" {
		topic, err := connection.TopicName(createOn)
		if err != nil {
			return err
		}
		return pubsub.Create(ctx, client, topic, subscriptions...)
	}
	for _, name := range subscriptions {
		if err := pubsub.CheckSubscription(ctx, client, name); err != nil {
			return err
		}
	}
	return nil
}

type puller struct {
	client *google.Client

	mu       sync.Mutex
	receiver *Receiver
}

func (p *puller) pull(ctx context.Context, name, fullName string) error {
	var records []data.Record
	var ackIDs []string
	for {
		p.mu.Lock()
		wanted := min(p.receiver.wanted(), pullMessages)
		p.mu.Unlock()
		if wanted == 0 {
			return nil // another subscription had the last, and ends the rest
		}
		response, err := p.client.SubscriptionAdminClient.Pull(ctx, &pubsubpb.PullRequest{Subscription: fullName, MaxMessages: int32(wanted)})
		switch {
		case err != nil && ctx.Err() != nil:
			return nil
		case status.Code(err) == codes.DeadlineExceeded, errors.Is(err, context.DeadlineExceeded):
			continue // how a long wait for nothing may end
		case err != nil:
			return pubsub.Explain(fullName, err)
		case len(response.GetReceivedMessages()) == 0:
			continue
		}
		records, ackIDs = records[:0], ackIDs[:0]
		for _, received := range response.GetReceivedMessages() {
			m := received.GetMessage()
			message := push.Message{ID: m.GetMessageId(), Data: m.GetData(), Attributes: m.GetAttributes(), OrderingKey: m.GetOrderingKey(), PublishTime: m.GetPublishTime().AsTime()}
			records, ackIDs = append(records, message.Record(name, "")), append(ackIDs, received.GetAckId())
		}
		p.mu.Lock()
		written, err := p.receiver.take(ctx, records)
		p.mu.Unlock()
		if failure := p.answer(ctx, fullName, ackIDs[:written], ackIDs[written:]); failure != nil {
			return failure
		}
		if err != nil {
			return err
		}
	}
}

func (p *puller) answer(ctx context.Context, subscription string, written, unwanted []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	admin := p.client.SubscriptionAdminClient
	if len(unwanted) > 0 { // at worst they come again when their lease ends
		_ = admin.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: subscription, AckIds: unwanted})
	}
	if len(written) == 0 {
		return nil
	}
	if err := p.receiver.output.sync(); err != nil {
		return err
	}
	if err := admin.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: subscription, AckIds: written}); err != nil {
		return fmt.Errorf("acknowledge the last %d messages, which may come again: %w", len(written), pubsub.Explain(subscription, err))
	}
	return nil
}
