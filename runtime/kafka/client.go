package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-ml/sluice/function/data"
)

// client is a consumer that is polled for as long as it is open. Poll brings it
// errors, token requests and rebalances, but no messages: see queue.
type client struct {
	*confluent.Consumer
	settings Settings
	log      *slog.Logger

	stop    context.CancelFunc
	stopped chan struct{}

	reached atomic.Bool // the brokers have answered once
	down    atomic.Bool // none could be reached since they last did

	mu      sync.Mutex
	trouble error // the latest, to explain a time-out
	refused chan struct{}
	refusal error // permanent; set before refused is closed
}

// connect does not wait for the brokers. The user's properties win over config.
func connect(s Settings, config confluent.ConfigMap, log *slog.Logger) (*client, error) {
	c, err := newClient(s, config, log)
	if err == nil {
		c.startPolling()
	}
	return c, err
}

func newClient(s Settings, config confluent.ConfigMap, log *slog.Logger) (*client, error) {
	shared, err := s.ClientConfig()
	if err != nil {
		return nil, data.Permanentf("%w", err)
	}
	merged := confluent.ConfigMap{
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"reconnect.backoff.max.ms": 2000,
	}
	maps.Copy(merged, config)
	maps.Copy(merged, shared)
	consumer, err := confluent.NewConsumer(&merged)
	if err != nil {
		return nil, data.Permanentf("the Kafka settings: %s", s.Redact(err.Error()))
	}
	go s.ForwardLogs(log, consumer.Logs())
	return &client{Consumer: consumer, settings: s, log: log, stopped: make(chan struct{}), refused: make(chan struct{})}, nil
}

func (c *client) startPolling() {
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	go c.poll(ctx)
}

func (c *client) poll(ctx context.Context) {
	defer close(c.stopped)
	for ctx.Err() == nil {
		switch event := c.Poll(100).(type) {
		case confluent.OAuthBearerTokenRefresh:
			if err := c.settings.RefreshToken(ctx, c.Consumer); err != nil {
				c.log.Warn("no Kafka token", "error", err)
			}
		case confluent.Error:
			c.note(event)
		}
	}
}

func (c *client) note(event confluent.Error) {
	code, text := event.Code(), c.settings.Redact(event.Error())
	if code == confluent.ErrAllBrokersDown {
		c.down.Store(true)
		return // follows an error that says why
	}
	if code > confluent.ErrNoError { // librdkafka logs its own errors, but not the broker's
		c.log.Warn("Kafka reports an error", "error", text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trouble = confluent.NewError(code, text, false)
	var remedy string
	switch {
	case event.IsFatal():
		remedy = "check the group's settings"
	case c.reached.Load():
		// What worked before may work again, as while a secret is rotated.
	case code == confluent.ErrAuthentication && !strings.Contains(text, "transport failure"):
		remedy = "check --kafka-sasl, the user and the password"
	case strings.Contains(text, "SSL") && strings.Contains(text, "certificate"):
		remedy = "check --kafka-ca, --kafka-cert and the brokers' names"
	}
	if remedy != "" && c.refusal == nil {
		c.refusal = data.Permanentf("connect to Kafka at %s: %w: %s", c.settings.Brokers, c.trouble, remedy)
		close(c.refused)
	}
}

// explain adds to a failed request what the connection has had to say.
func (c *client) explain(what string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal != nil {
		return c.refusal
	}
	var failure confluent.Error
	if errors.Is(err, context.DeadlineExceeded) || errors.As(err, &failure) && failure.IsTimeout() {
		return fmt.Errorf("%s: no answer from Kafka at %s: %w", what, c.settings.Brokers, cmp.Or(c.trouble, err))
	}
	return fmt.Errorf("%s: %w", what, err)
}

// close may block while the brokers are down, and must overlap no other call.
func (c *client) close() {
	c.stop()
	<-c.stopped
	_ = c.Close()
}

// RefreshToken answers a client's OAuthBearerTokenRefresh event with an MSK
// IAM token from the default AWS credentials. After a failure the client asks
// again in ten seconds.
func (s Settings) RefreshToken(ctx context.Context, client confluent.Handle) error {
	if s.mechanism() != mskIAM {
		return nil // an OAuth method set by property fetches its own tokens
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	token, expires, err := signer.GenerateAuthToken(ctx, s.region())
	if err == nil {
		err = client.SetOAuthBearerToken(confluent.OAuthBearerToken{TokenValue: token, Expiration: time.UnixMilli(expires), Principal: "sluice"})
	}
	if err != nil {
		_ = client.SetOAuthBearerTokenFailure(err.Error())
		return fmt.Errorf("sign in to MSK with IAM: %w", err)
	}
	return nil
}

// ForwardLogs passes a client's logs on until the client closes. Run it in a goroutine.
func (s Settings) ForwardLogs(log *slog.Logger, events <-chan confluent.LogEvent) {
	for event := range events {
		level := slog.LevelDebug
		if event.Level <= syslogWarning && event.Tag != "CONFWARN" {
			level = slog.LevelWarn
		}
		log.Log(context.Background(), level, "librdkafka", "event", event.Tag, "detail", s.Redact(event.Message))
	}
}

const syslogWarning = 4

var secretProperty = regexp.MustCompile(`password|secret|passphrase|\.pem$|jaas|oauthbearer\.config`)

// Redact masks the settings' secrets in a client's message.
func (s Settings) Redact(text string) string {
	secrets := []string{s.Password}
	for _, property := range s.Properties {
		if key, value, _ := strings.Cut(property, "="); secretProperty.MatchString(strings.TrimSpace(key)) {
			secrets = append(secrets, strings.TrimSpace(value))
		}
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "xxxxx")
		}
	}
	return text
}

func codeOf(err error) confluent.ErrorCode {
	var failure confluent.Error
	if !errors.As(err, &failure) {
		return confluent.ErrNoError
	}
	return failure.Code()
}
