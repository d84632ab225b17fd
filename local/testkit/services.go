package testkit

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/broker"
)

// TimeZone is the test servers' zone. It is off the hour and has summer time,
// so code that assumes UTC fails.
const TimeZone = "America/St_Johns"

// One server serves a whole test binary, and ends with it.
var sharedPostgres = sync.OnceValues(func() (*stack.Postgres, error) {
	return stack.StartPostgres(context.Background(), inTestZone(stack.PostgresOptions{}))
})

func inTestZone(options stack.PostgresOptions) stack.PostgresOptions {
	settings := map[string]string{"timezone": TimeZone}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	return options
}

// Database returns the URL of an empty database that is dropped when the test ends.
func Database(t testing.TB) string {
	t.Helper()
	server, err := sharedPostgres()
	Must(t, err)
	name := "test_" + strings.ToLower(rand.Text())
	url, err := server.CreateDatabase(t.Context(), name)
	Must(t, err)
	t.Cleanup(func() { Must(t, server.DropDatabase(context.Background(), name)) })
	return url
}

// Postgres starts a server for one test alone, which may stop or crash it.
func Postgres(t testing.TB, options stack.PostgresOptions) *stack.Postgres {
	t.Helper()
	server, err := stack.StartPostgres(t.Context(), inTestZone(options))
	Must(t, err)
	t.Cleanup(func() {
		logIfFailed(t, "PostgreSQL", server.LogFile())
		Must(t, server.Close())
	})
	return server
}

// Broker starts an embedded broker and returns its address.
// kfake.SeedTopics makes topics of several partitions.
func Broker(t testing.TB, options ...kfake.Opt) string {
	t.Helper()
	return Cluster(t, options...).Addr()
}

// Cluster is Broker for a test that injects faults.
func Cluster(t testing.TB, options ...kfake.Opt) *broker.Broker {
	t.Helper()
	b, err := broker.Start(options...)
	Must(t, err)
	t.Cleanup(b.Close)
	return b
}

// Kafka starts Apache Kafka for one test, with at most one set of options.
// It needs Java and Maven, so it belongs under the build tag real.
func Kafka(t testing.TB, options ...stack.KafkaOptions) *stack.Kafka {
	t.Helper()
	kafka, err := stack.StartKafka(t.Context(), append(options, stack.KafkaOptions{})[0])
	Must(t, err)
	t.Cleanup(func() {
		logIfFailed(t, "Kafka", kafka.LogFile())
		Must(t, kafka.Close())
	})
	return kafka
}

// Topic makes a topic on either kind of broker.
func Topic(t testing.TB, addr, name string, partitions int) {
	t.Helper()
	Must(t, stack.CreateTopic(t.Context(), addr, name, partitions))
}
