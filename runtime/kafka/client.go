package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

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
