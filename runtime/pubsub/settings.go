// Package pubsub feeds the function from Google Pub/Sub, by pull or by push.
// Either way a message is acknowledged only once its transaction has committed.
package pubsub

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	google "cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice-ml/sluice/function/data"
)

// EmulatorProject is the project on an emulator when none is set.
const EmulatorProject = "local"

// Connection says how to reach Pub/Sub. Credentials are Google's application
// default ones.
type Connection struct {
	Project  string `name:"pubsub-project" env:"SLUICE_PUBSUB_PROJECT,PUBSUB_PROJECT_ID,GOOGLE_CLOUD_PROJECT" group:"Pub/Sub" placeholder:"ID" help:"The project of topics and subscriptions that are not named in full."`
	Emulator string `name:"pubsub-emulator" env:"PUBSUB_EMULATOR_HOST" group:"Pub/Sub" placeholder:"HOST:PORT" help:"Use this emulator, without TLS or credentials."`
}

// Settings configure Run. Commands embed them; a zero field takes its default.
type Settings struct {
	Connection `embed:""`

	Batch int           `name:"pubsub-batch" env:"SLUICE_PUBSUB_BATCH" group:"Pub/Sub" placeholder:"N" help:"The most messages in one transaction (default 5000)."`
	Idle  time.Duration `name:"pubsub-idle" env:"SLUICE_PUBSUB_IDLE" group:"Pub/Sub" placeholder:"DURATION" help:"With --drain, the silence that counts as caught up (default 15s)."`

	Push           string `name:"push" env:"SLUICE_PUSH" group:"Pub/Sub" placeholder:"HOST:PORT" help:"Take push requests at this address, and do not pull."`
	Audience       string `name:"push-audience" env:"SLUICE_PUSH_AUDIENCE" group:"Pub/Sub" placeholder:"URL" help:"The audience of the subscription's tokens: its endpoint, unless it sets another."`
	ServiceAccount string `name:"push-service-account" env:"SLUICE_PUSH_SERVICE_ACCOUNT" group:"Pub/Sub" placeholder:"EMAIL" help:"The service account that the subscription signs in as."`
	KeysURL        string `name:"push-keys-url" env:"SLUICE_PUSH_KEYS_URL" group:"Pub/Sub" placeholder:"URL" help:"Where the tokens' public keys are (default: at Google)."`
}

const (
	defaultBatch = 5000

	// lease is how soon the messages of a dead process are delivered again.
	lease = 10 * time.Second

	// defaultIdle outlasts a lease, so that a drain after a crash misses nothing.
	defaultIdle = lease + 5*time.Second
)

func (s Settings) withDefaults() (Settings, error) {
	if s.Batch < 0 || s.Idle < 0 {
		return s, data.Permanentf("--pubsub-batch and --pubsub-idle cannot be negative")
	}
	s.Batch, s.Idle = cmp.Or(s.Batch, defaultBatch), cmp.Or(s.Idle, defaultIdle)
	return s, nil
}

// TopicName returns projects/P/topics/T for a topic named either way.
func (c Connection) TopicName(topic string) (string, error) { return c.fullName("topics", topic) }

// SubscriptionName returns projects/P/subscriptions/S for a subscription named either way.
func (c Connection) SubscriptionName(subscription string) (string, error) {
	return c.fullName("subscriptions", subscription)
}

func (c Connection) fullName(collection, name string) (string, error) {
	parts := strings.Split(name, "/")
	switch {
	case len(parts) == 4 && parts[0] == "projects" && parts[1] != "" && parts[2] == collection && parts[3] != "":
		return name, nil
	case len(parts) > 1 || name == "":
		return "", data.Permanentf("%q is not a Pub/Sub name: write NAME or projects/PROJECT/%s/NAME", name, collection)
	case c.Project == "" && c.Emulator == "":
		return "", data.Permanentf("no project for %q: set GOOGLE_CLOUD_PROJECT, or write projects/PROJECT/%s/%s", name, collection, name)
	}
	return "projects/" + cmp.Or(c.Project, EmulatorProject) + "/" + collection + "/" + name, nil
}

// Connect returns a client, to be given full names. The caller closes it.
func (c Connection) Connect(ctx context.Context) (*google.Client, error) {
	options := []option.ClientOption{option.WithTelemetryDisabled()}
	if c.Emulator != "" {
		conn, err := grpc.NewClient(c.Emulator, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
		if err != nil {
			return nil, data.Permanentf("PUBSUB_EMULATOR_HOST is not HOST:PORT: %w", err)
		}
		options = append(options, option.WithGRPCConn(conn))
	}
	client, err := google.NewClient(ctx, cmp.Or(c.Project, EmulatorProject), options...)
	if err != nil {
		return nil, fmt.Errorf("connect to Pub/Sub: %w; run `gcloud auth application-default login`, or set PUBSUB_EMULATOR_HOST", err)
	}
	return client, nil
}
