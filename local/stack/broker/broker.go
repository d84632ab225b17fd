// Package broker runs an in-memory Kafka broker inside this process.
package broker

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a one-node cluster on loopback. The embedded Cluster injects faults.
type Broker struct{ *kfake.Cluster }

// Start starts a broker that, like Apache Kafka, makes a topic of one
// partition when a producer first asks for it. The options win over ours.
func Start(options ...kfake.Opt) (*Broker, error) {
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1)}
	cluster, err := kfake.NewCluster(append(defaults, options...)...)
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return &Broker{cluster}, nil
}

// Addr returns the broker's host and port.
func (b *Broker) Addr() string { return b.ListenAddrs()[0] }
