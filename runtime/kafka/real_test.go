//go:build real

package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/kafka"
)

func TestApacheKafka(t *testing.T) {
	server, client := newIdentity(t), newIdentity(t)
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	broker := testkit.Kafka(t, stack.KafkaOptions{
		Listeners:  map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"},
		ScramUsers: map[string]string{"reader": password},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.key": string(server.key), "ssl.keystore.certificate.chain": string(server.cert),
			"ssl.truststore.type": "PEM", "ssl.truststore.certificates": string(client.cert),
			"listener.name.mutual.ssl.client.auth":              "required",
			"sasl.enabled.mechanisms":                           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
			"listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
			"listener.name.sasl.plain.sasl.jaas.config":         `org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="` + password + `";`,
		},
	})
	on := func(t *testing.T, name string) *rig {
		testkit.Topic(t, broker.Addr(), name, 1)
		r := rigOn(t, broker.Addr(), name)
		r.settings.Group = name
		return r
	}
	sasl := func(mechanism, password string) kafka.Settings {
		return kafka.Settings{Brokers: broker.Listener("SASL"), CA: server.certFile, SASL: mechanism, Username: "reader", Password: password}
	}

	for name, settings := range map[string]kafka.Settings{
		"tls":           {Brokers: broker.Listener("TLS"), CA: server.certFile},
		"mutual-tls":    {Brokers: broker.Listener("MUTUAL"), CA: server.certFile, Cert: client.certFile, Key: client.keyFile},
		"plain":         sasl("PLAIN", password),
		"scram-sha-256": sasl("SCRAM-SHA-256", password),
		"scram-sha-512": sasl("SCRAM-SHA-512", password),
	} {
		t.Run(name, func(t *testing.T) {
			r := on(t, name)
			r.produce(0, 100)
			r.settings, r.settings.Group = settings, name
			r.settings.Properties = []string{"debug=all"}
			r.drain()
			r.expect("[0,100)")
			if strings.Contains(r.logs.String(), password) {
				t.Error("the password is in the log")
			}
		})
	}
	t.Run("a wrong password", func(t *testing.T) {
		r := on(t, "wrong-password")
		r.settings = sasl("SCRAM-SHA-512", "not "+password)
		r.expectStop("Authentication failed", "the user and the password")
	})
	t.Run("no client certificate", func(t *testing.T) {
		r := on(t, "no-certificate")
		r.settings = kafka.Settings{Brokers: broker.Listener("MUTUAL"), CA: server.certFile}
		r.expectStop("--kafka-cert")
	})
	t.Run("transactions", func(t *testing.T) { testTransactions(on(t, "transactions")) })
	t.Run("a backlog starves no partition", func(t *testing.T) {
		testkit.Topic(t, broker.Addr(), "backlog", 4)
		testFairness(rigOn(t, broker.Addr(), "backlog"), 4)
	})
	t.Run("an added partition", func(t *testing.T) {
		r := on(t, "growing")
		r.produce(0, 10)
		r.start()
		r.await(10)
		r.addPartitions(3)
		r.produce(10, 100)
		r.await(100)
		r.expect("[0,100)")
	})
	t.Run("topics made again, and then another cluster", func(t *testing.T) {
		var rigs []*rig
		for name, properties := range protocols {
			r := on(t, name)
			r.settings.Properties = properties
			r.start()
			rigs = append(rigs, r)
		}
		fill := func(from, to int) {
			for _, r := range rigs {
				r.produce(from, to)
			}
			for _, r := range rigs {
				r.await(to)
				r.expect(fmt.Sprintf("[0,%d)", to))
			}
		}
		fill(0, 100)

		for _, r := range rigs {
			name := r.options.Topics[0]
			request := kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
			_, err := request.RequestWith(t.Context(), r.client())
			testkit.Must(t, err)
			testkit.Topic(t, broker.Addr(), name, 2)
		}
		fill(100, 500)

		testkit.Must(t, broker.Wipe(t.Context()))
		for _, r := range rigs {
			testkit.Topic(t, broker.Addr(), r.options.Topics[0], 1)
		}
		fill(500, 1500)
	})
}
