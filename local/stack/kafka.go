package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaVersion is the release of Apache Kafka that StartKafka runs.
const KafkaVersion = "4.1.2"

// KafkaOptions configures Apache Kafka. The zero value is a plain-text broker.
type KafkaOptions struct {
	// Version defaults to KafkaVersion.
	Version string
	// Port is the plain-text listener's. It defaults to a free one.
	Port int
	// Listeners maps the name of each extra listener to its protocol, as in
	// {"SECURE": "SASL_SSL"}. Each gets a free port: see Kafka.Listener.
	Listeners map[string]string
	// ScramUsers maps user names to passwords, for SCRAM-SHA-256 and SCRAM-SHA-512.
	ScramUsers map[string]string
	// Properties are broker properties. They win over ours.
	Properties map[string]string
	// JVM replaces our options for Java, which favour a quick start over speed.
	JVM []string
}

// Kafka is one Apache Kafka node in KRaft mode, on loopback. Its methods that
// start and stop it are not safe for concurrent use.
type Kafka struct {
	options   KafkaOptions
	classpath string
	dir       string
	removeDir func() error
	addrs     map[string]string // by listener
	process   *Process
}

// StartKafka starts a new cluster, fetching Kafka with Maven the first time.
func StartKafka(ctx context.Context, options KafkaOptions) (_ *Kafka, err error) {
	if options.JVM == nil {
		options.JVM = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	}
	k := &Kafka{options: options, addrs: map[string]string{}}
	if k.classpath, err = Classpath(ctx, "org.apache.kafka:kafka_2.13:"+cmp.Or(options.Version, KafkaVersion), "org.slf4j:slf4j-simple:1.7.36"); err != nil {
		return nil, fmt.Errorf("fetch Apache Kafka: %w", err)
	}
	if k.dir, k.removeDir, err = TempDir("sluice-kafka-"); err != nil {
		return nil, err
	}
	if err := k.configure(); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	if err := k.Wipe(ctx); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Kafka) configure() error {
	protocols := map[string]string{"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
	maps.Copy(protocols, k.options.Listeners)
	var listeners, protocolMap []string
	for name, protocol := range protocols {
		port, err := ChoosePort(map[string]int{"PLAINTEXT": k.options.Port}[name])
		if err != nil {
			return err
		}
		k.addrs[name] = Loopback(port)
		listeners = append(listeners, name+"://"+k.addrs[name])
		protocolMap = append(protocolMap, name+":"+protocol)
	}
	properties := map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  "1",
		"controller.quorum.voters":                 "1@" + k.addrs["CONTROLLER"],
		"controller.listener.names":                "CONTROLLER",
		"inter.broker.listener.name":               "PLAINTEXT",
		"listeners":                                strings.Join(listeners, ","),
		"listener.security.protocol.map":           strings.Join(protocolMap, ","),
		"log.dirs":                                 k.dataDir(),
		"offsets.topic.replication.factor":         "1",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "1000",
		"log.cleaner.dedupe.buffer.size":           "4194304",
		"log.retention.ms":                         "-1", // test records carry old times
		"broker.heartbeat.interval.ms":             "500",
		"broker.session.timeout.ms":                "6000",
	}
	maps.Copy(properties, k.options.Properties)
	var file strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`) // so that a value may be a PEM file's text
	for name, value := range properties {
		file.WriteString(name + "=" + escape.Replace(value) + "\n")
	}
	return os.WriteFile(k.propertiesFile(), []byte(file.String()), 0o600)
}

// Wipe replaces the cluster with an empty one, of another id, at the same addresses.
func (k *Kafka) Wipe(ctx context.Context) error {
	k.Kill()
	if err := os.RemoveAll(k.dataDir()); err != nil {
		return err
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id) // never fails
	args := []string{"format", "--config", k.propertiesFile(), "--cluster-id=" + base64.RawURLEncoding.EncodeToString(id)}
	for name, password := range k.options.ScramUsers {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, name, password))
		}
	}
	if err := run(k.java(ctx, "kafka.tools.StorageTool", args...)); err != nil {
		return fmt.Errorf("format Kafka's storage: %w", err)
	}
	return k.Start(ctx)
}

// Start starts the node again after Stop or Kill, with the same addresses and data.
func (k *Kafka) Start(ctx context.Context) error {
	cmd := k.java(context.WithoutCancel(ctx), "kafka.Kafka", k.propertiesFile())
	process, err := startServer(ctx, cmd, k.LogFile(), syscall.SIGKILL, k.ping)
	if err != nil {
		return fmt.Errorf("start Apache Kafka: %w", err)
	}
	k.process = process
	return nil
}

func (k *Kafka) ping(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr()), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err == nil && len(metadata.Brokers) == 0 {
		return errors.New("the broker has not joined its cluster")
	}
	return err
}

func (k *Kafka) java(ctx context.Context, class string, args ...string) *exec.Cmd {
	common := []string{"-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=" + k.dir, "-cp", k.classpath, class}
	return exec.CommandContext(ctx, "java", slices.Concat(k.options.JVM, common, args)...)
}

// Stop shuts the node down cleanly.
func (k *Kafka) Stop() { k.stop(syscall.SIGTERM) }

// Kill ends the node with no warning.
func (k *Kafka) Kill() { k.stop(syscall.SIGKILL) }

func (k *Kafka) stop(signal syscall.Signal) {
	if k.process != nil {
		_ = k.process.Stop(signal)
	}
}

// Restart is Stop, then Start.
func (k *Kafka) Restart(ctx context.Context) error {
	k.Stop()
	return k.Start(ctx)
}

// Close ends the node and deletes its data.
func (k *Kafka) Close() error {
	k.Kill()
	return k.removeDir()
}

// Addr returns the host and port of the plain-text listener.
func (k *Kafka) Addr() string { return k.addrs["PLAINTEXT"] }

// Listener returns the host and port of one of KafkaOptions.Listeners.
func (k *Kafka) Listener(name string) string { return k.addrs[name] }

// PID returns the id of the Java process.
func (k *Kafka) PID() int { return k.process.PID() }

// LogFile returns the path of the node's own log.
func (k *Kafka) LogFile() string { return filepath.Join(k.dir, "kafka.log") }

func (k *Kafka) dataDir() string        { return filepath.Join(k.dir, "data") }
func (k *Kafka) propertiesFile() string { return filepath.Join(k.dir, "server.properties") }
