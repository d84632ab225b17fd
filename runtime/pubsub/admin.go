package pubsub

import (
	"context"
	"errors"
	"fmt"
	"time"

	google "cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice-ml/sluice/function/data"
)

// adminTimeout bounds a call that the client would retry for a minute in silence.
const adminTimeout = 15 * time.Second

// Create makes a topic and subscriptions to it, all named in full. Those that
// exist are left as they are.
func Create(ctx context.Context, client *google.Client, topic string, subscriptions ...string) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	_, err := client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: topic})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return Explain(topic, err)
	}
	for _, name := range subscriptions {
		admin := client.SubscriptionAdminClient
		made, err := admin.CreateSubscription(ctx, &pubsubpb.Subscription{Name: name, Topic: topic, AckDeadlineSeconds: int32(lease / time.Second)})
		if status.Code(err) == codes.AlreadyExists {
			made, err = admin.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name})
		}
		if err != nil {
			return Explain(name, err)
		}
		if made.GetTopic() != topic {
			return data.Permanentf("%s already reads %s, not %s: choose another name", name, made.GetTopic(), topic)
		}
	}
	return nil
}

// CheckTopic reports whether a topic is there to publish to.
func CheckTopic(ctx context.Context, client *google.Client, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	_, err := client.TopicAdminClient.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	if err == nil || status.Code(err) == codes.PermissionDenied { // the publisher's role may not look
		return nil
	}
	return Explain(topic, err)
}

// CheckSubscription reports whether a subscription is there to pull from.
func CheckSubscription(ctx context.Context, client *google.Client, subscription string) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	found, err := client.SubscriptionAdminClient.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	switch {
	case status.Code(err) == codes.PermissionDenied: // the subscriber's role may pull, but not look
		return nil
	case err != nil:
		return Explain(subscription, err)
	case found.GetPushConfig().GetPushEndpoint() != "":
		return data.Permanentf("%s is a push subscription: take its requests with `sluice run --push`, or change it to pull", subscription)
	}
	return nil
}

// Explain adds a remedy to Pub/Sub's error about a resource, and marks it as
// permanent if no retry would help.
func Explain(resource string, err error) error {
	code := status.Code(err)
	if errors.Is(err, context.DeadlineExceeded) {
		code = codes.DeadlineExceeded
	}
	switch code { // the rest may pass
	case codes.NotFound:
		return data.Permanentf("%s does not exist: check the name and the project, or make it with `sluice produce --pubsub --create`", resource)
	case codes.PermissionDenied, codes.Unauthenticated:
		return data.Permanentf("%s: %s; check that the account has roles/pubsub.subscriber to read, publisher to write or editor to create", resource, status.Convert(err).Message())
	case codes.InvalidArgument, codes.FailedPrecondition:
		return data.Permanentf("%s: %s", resource, status.Convert(err).Message())
	case codes.Unavailable, codes.DeadlineExceeded:
		return fmt.Errorf("%s: Pub/Sub does not answer (%w): check the network, or PUBSUB_EMULATOR_HOST", resource, err)
	}
	return fmt.Errorf("%s: %w", resource, err)
}
