//go:build real

package stack_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestKafkaKeepsTopicsUntilWiped(t *testing.T) {
	kafka := testkit.Kafka(t, stack.KafkaOptions{
		Listeners:  map[string]string{"SCRAM": "SASL_PLAINTEXT"},
		ScramUsers: map[string]string{"reader": "secret"},
		Properties: map[string]string{
			"sasl.enabled.mechanisms":                            "SCRAM-SHA-512",
			"listener.name.scram.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Listener("SCRAM")), kgo.SASL(scram.Auth{User: "reader", Pass: "secret"}.AsSha512Mechanism()))
	testkit.Must(t, err)
	defer client.Close()
	testkit.Must(t, client.Ping(t.Context()))
	testkit.Topic(t, kafka.Addr(), "kept", 2)

	kafka.Kill()
	testkit.Must(t, kafka.Start(t.Context()))
	if err := stack.CreateTopic(t.Context(), kafka.Addr(), "kept", 2); !errors.Is(err, kerr.TopicAlreadyExists) {
		t.Errorf("creating the topic again after a restart: %v, want it to exist", err)
	}

	testkit.Must(t, kafka.Wipe(t.Context()))
	testkit.Topic(t, kafka.Addr(), "kept", 2)
}
