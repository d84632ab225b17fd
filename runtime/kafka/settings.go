// Package kafka is the consumer loop: it turns a group's partitions into
// events for the function, and takes its positions from the database.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Settings say how to reach the brokers. Commands embed them.
type Settings struct {
	Brokers string `name:"brokers" env:"SLUICE_BROKERS" default:"localhost:9092" group:"Kafka" placeholder:"HOST:PORT,…" help:"Bootstrap brokers (default ${default})."`
	Group   string `name:"group" env:"SLUICE_GROUP" group:"Kafka" placeholder:"ID" help:"Consumer group (default sluice-<name>)."`
	From    string `name:"from" env:"SLUICE_FROM" default:"earliest" enum:"earliest,latest" group:"Kafka" help:"Where to begin without stored progress or group offsets: earliest or latest."`

	AcceptLoss bool `name:"accept-loss" env:"SLUICE_ACCEPT_LOSS" group:"Kafka" help:"Go on although the brokers have deleted unread records or lost stored ones."`

	TLS      bool   `name:"kafka-tls" env:"SLUICE_KAFKA_TLS" group:"Kafka" help:"Connect with TLS. Certificates and MSK IAM imply it."`
	CA       string `name:"kafka-ca" env:"SLUICE_KAFKA_CA" group:"Kafka" placeholder:"FILE" help:"PEM file of the brokers' authority (default: the system's)."`
	Cert     string `name:"kafka-cert" env:"SLUICE_KAFKA_CERT" group:"Kafka" placeholder:"FILE" help:"PEM client certificate, for mutual TLS."`
	Key      string `name:"kafka-key" env:"SLUICE_KAFKA_KEY" group:"Kafka" placeholder:"FILE" help:"PEM key of the client certificate."`
	SASL     string `name:"kafka-sasl" env:"SLUICE_KAFKA_SASL" group:"Kafka" placeholder:"MECHANISM" help:"PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or AWS_MSK_IAM."`
	Username string `name:"kafka-username" env:"SLUICE_KAFKA_USERNAME" group:"Kafka" placeholder:"NAME" help:"SASL user."`
	Password string `name:"kafka-password" env:"SLUICE_KAFKA_PASSWORD" group:"Kafka" placeholder:"SECRET" help:"SASL password. Prefer the variable to the flag."`
	Region   string `name:"kafka-region" env:"SLUICE_KAFKA_REGION,AWS_REGION" group:"Kafka" placeholder:"REGION" help:"The cluster's AWS region, for MSK IAM."`

	Properties []string `name:"kafka-property" short:"X" env:"SLUICE_KAFKA_PROPERTIES" sep:";" group:"Kafka" placeholder:"KEY=VALUE" help:"A librdkafka property. Repeat the flag, or separate with semicolons."`
}

// GroupID returns the consumer group of the pipeline with that name.
func (s Settings) GroupID(name string) string { return cmp.Or(s.Group, "sluice-"+name) }

// ClientConfig returns what every client of the cluster shares. The client's
// Logs must be passed to ForwardLogs, and its OAuthBearerTokenRefresh events
// answered with RefreshToken.
func (s Settings) ClientConfig() (confluent.ConfigMap, error) {
	if strings.TrimSpace(s.Brokers) == "" {
		return nil, errors.New("no brokers: set --brokers or SLUICE_BROKERS")
	}
	config := confluent.ConfigMap{
		"bootstrap.servers":       s.Brokers,
		"client.id":               "sluice",
		"enable.metrics.push":     false,
		"socket.keepalive.enable": true,
		"socket.nagle.disable":    true,
		"log.connection.close":    false,
		"go.logs.channel.enable":  true,
	}
	if err := s.secure(config); err != nil {
		return nil, err
	}
	properties, err := s.properties()
	if err != nil {
		return nil, err
	}
	for key, value := range properties {
		config[key] = value
	}
	return config, nil
}

const mskIAM = "AWS_MSK_IAM"

func (s Settings) mechanism() string { return strings.ToUpper(s.SASL) }

func (s Settings) secure(config confluent.ConfigMap) error {
	if (s.Cert == "") != (s.Key == "") {
		return errors.New("mutual TLS needs both --kafka-cert and --kafka-key")
	}
	for key, file := range map[string]string{"ssl.ca.location": s.CA, "ssl.certificate.location": s.Cert, "ssl.key.location": s.Key} {
		if file != "" {
			config[key] = file
		}
	}
	protocol := "plaintext"
	if s.TLS || s.CA != "" || s.Cert != "" || s.mechanism() == mskIAM {
		protocol = "ssl"
	}
	switch s.mechanism() {
	case "":
		if s.Username != "" || s.Password != "" {
			return errors.New("a Kafka user needs a mechanism: set --kafka-sasl to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
		}
		config["security.protocol"] = protocol
		return nil
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		if s.Username == "" || s.Password == "" {
			return fmt.Errorf("SASL %s needs SLUICE_KAFKA_USERNAME and SLUICE_KAFKA_PASSWORD", s.mechanism())
		}
		config["sasl.mechanisms"], config["sasl.username"], config["sasl.password"] = s.mechanism(), s.Username, s.Password
	case mskIAM:
		if s.region() == "" {
			return errors.New("MSK IAM needs the cluster's region: set --kafka-region or AWS_REGION")
		}
		config["sasl.mechanisms"] = "OAUTHBEARER"
	default:
		return fmt.Errorf("--kafka-sasl is %q: use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or %s", s.SASL, mskIAM)
	}
	config["security.protocol"] = "sasl_" + protocol
	return nil
}

var mskHost = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?$`)

// region prefers the one in the brokers' names: AWS_REGION is where we run,
// which need not be where the cluster is.
func (s Settings) region() string {
	first, _, _ := strings.Cut(s.Brokers, ",")
	host, _, _ := net.SplitHostPort(strings.TrimSpace(first))
	if match := mskHost.FindStringSubmatch(host); match != nil {
		return match[1]
	}
	return s.Region
}

// properties never quotes a value in an error, as it may be a secret.
func (s Settings) properties() (map[string]string, error) {
	properties := map[string]string{}
	for i, property := range s.Properties {
		if strings.TrimSpace(property) == "" {
			continue
		}
		key, value, ok := strings.Cut(property, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, fmt.Errorf("the Kafka property number %d is not KEY=VALUE; write a semicolon inside a value as \\;", i+1)
		}
		if why := reserved(key); why != "" {
			return nil, fmt.Errorf("the Kafka property %s cannot be set: %s", key, why)
		}
		properties[key] = strings.TrimSpace(value)
	}
	return properties, nil
}

// reserved says why a property is not the user's to set, or returns "".
func reserved(key string) string {
	// librdkafka also takes a topic's properties under these prefixes.
	switch strings.TrimPrefix(strings.TrimPrefix(key, "{topic}."), "topic.") {
	case "enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store", "offset.store.method":
		return "sluice commits offsets itself, after the database has"
	case "auto.offset.reset":
		return "a silent reset would lose records; use --from or --accept-loss"
	case "enable.partition.eof":
		return "sluice needs it to tell that it has caught up"
	case "group.id":
		return "use --group"
	case "bootstrap.servers", "metadata.broker.list":
		return "use --brokers"
	}
	if strings.HasPrefix(key, "go.") {
		return "it is not a librdkafka property"
	}
	return ""
}
