//go:build real && image

package packaging

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

// image is the built Dockerfile.
type image struct {
	*buildah
	container string
	config    struct {
		User            string
		Entrypoint, Cmd []string
		Healthcheck     struct{ Test []string }
	}
}

func buildImage(t *testing.T) *image {
	t.Helper()
	i := &image{buildah: newBuildah(t)}
	i.run("bud", "--quiet", "--pull-never", "--tag", "sluice", "--volume", goEnv(t, "GOROOT")+":/usr/local/go:ro",
		"--volume", goEnv(t, "GOMODCACHE")+":/go/pkg/mod", "--volume", goEnv(t, "GOCACHE")+":/root/.cache/go-build", ".")
	var inspected struct {
		Docker struct{ Config json.RawMessage }
	}
	testkit.Must(t, json.Unmarshal([]byte(i.run("inspect", "--type", "image", "sluice")), &inspected))
	testkit.Must(t, json.Unmarshal(inspected.Docker.Config, &i.config))
	i.container = i.run("from", "--pull-never", "--add-host", "broker:127.0.0.1",
		"--add-host", "target-postgres-server:127.0.0.1", "--add-host", "api-with-model:127.0.0.1", "sluice")
	return i
}

// exec runs a command in the image as Compose would run it in that service,
// with the tutorial's host names on loopback.
func (i *image) exec(s service, args ...string) *exec.Cmd {
	options := []string{"run", "--cap-drop", "ALL", "--env", "SLUICE_LISTEN=127.0.0.1:9464"}
	for name, value := range s.Environment {
		options = append(options, "--env", name+"="+value)
	}
	for _, v := range s.Volumes {
		options = append(options, "--volume", v.Source+":"+v.Target+":ro")
	}
	return i.command(slices.Concat(options, []string{i.container, "--"}, args)...)
}

// up starts a service's own command, and returns what stops it as Docker does.
func (i *image) up(s service) (stop func()) {
	args := i.config.Cmd
	if s.Command != nil {
		// The test's hosts share this machine's network, so they listen on loopback alone.
		args = strings.Fields(strings.ReplaceAll(strings.Join(s.Command, " "), "=:", "=127.0.0.1:"))
	}
	// buildah passes no signal on, so the program says who it is.
	pids := i.t.TempDir()
	testkit.Must(i.t, os.Chmod(pids, 0o777))
	cmd := i.exec(s, slices.Concat([]string{"sh", "-c", `echo $$ > /mnt/pid && exec "$@"`, "sh"}, i.config.Entrypoint, args)...)
	cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args, "--cap-drop"), "--volume", pids+":/mnt")
	cmd.Cancel = nil
	process := testkit.Start(i.t, cmd)
	var pid int
	testkit.Eventually(i.t, "the container to start", func() bool {
		text, _ := os.ReadFile(filepath.Join(pids, "pid"))
		return json.Unmarshal(text, &pid) == nil
	})
	terminate := func() error {
		select {
		case <-process.Done():
		default:
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
		return process.Wait()
	}
	i.t.Cleanup(func() { _ = terminate() })
	return func() { testkit.Must(i.t, terminate()) }
}

// startStandalone runs Apache Kafka and PostgreSQL 14 with the settings that
// the standalone profile gives their images, which are also the tutorial's.
func startStandalone(t *testing.T, p project) (broker, database string) {
	t.Helper()
	for _, port := range []int{8000, 9464, 29092, 29093} {
		_, err := stack.ChoosePort(port)
		testkit.Must(t, err)
	}
	properties := map[string]string{}
	for name, value := range p.Services["broker"].Environment {
		property := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "KAFKA_")), "_", ".")
		properties[property] = strings.ReplaceAll(value, "://:", "://127.0.0.1:")
	}
	delete(properties, "log.dirs")
	hosts := filepath.Join(t.TempDir(), "hosts")
	testkit.Must(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost broker\n"), 0o600))
	kafka := testkit.Kafka(t, stack.KafkaOptions{Port: 9092, Properties: properties, JVM: []string{"-XX:TieredStopAtLevel=1", "-Xmx512m", "-Djdk.net.hosts.file=" + hosts}})

	env := p.Services["target-postgres-server"].Environment
	postgres := testkit.Postgres(t, stack.PostgresOptions{
		BinDir: testkit.Conda(t, "postgresql=14"), Port: 5432, User: env["POSTGRES_USER"], Password: env["POSTGRES_PASSWORD"],
	})
	database, err := postgres.CreateDatabase(t.Context(), env["POSTGRES_DB"])
	testkit.Must(t, err)
	return kafka.Addr(), database
}

func countRows(ctx context.Context, database string) (count int) {
	if conn, err := pgx.Connect(ctx, database); err == nil {
		defer conn.Close(ctx)
		_ = conn.QueryRow(ctx, "SELECT count(*) FROM iris_prediction").Scan(&count) // 0 until the table is there
	}
	return count
}

func TestImageRunsWithComposesEnvironment(t *testing.T) {
	image := buildImage(t)
	standalone := resolve(t, "COMPOSE_PROFILES=standalone")
	subscriber := standalone.Services["data-subscriber"]
	broker, database := startStandalone(t, standalone)
	arrive := func(from, to int) {
		t.Helper()
		testkit.Must(t, tutorial.Produce(t.Context(), broker, tutorial.Topic, from, to))
		testkit.Eventually(t, "the rows", func() bool { return countRows(t.Context(), database) >= to })
		testkit.Must(t, tutorial.Verify(t.Context(), database, 0, to))
	}
	isHealthy := func() bool { return image.exec(subscriber, image.config.Healthcheck.Test[1:]...).Run() == nil }

	if uid := output(t, image.exec(subscriber, "id", "-u")); uid != "65532\n" {
		t.Errorf("the image runs as user %s", uid)
	}
	if isHealthy() {
		t.Error("the health check passes with nothing running")
	}

	t.Log("With nothing configured, and a FastAPI + scikit-learn server as api-with-model")
	example := filepath.Join(testkit.Root(t), "local/examples/iris")
	api := command(t, testkit.Python(t, example+"/requirements.txt"), "-B", "server.py")
	api.Dir = example
	server := testkit.Start(t, api)
	stop := image.up(subscriber)
	arrive(0, 300)
	testkit.Eventually(t, "the health check to pass", isHealthy)
	stop()
	server.Kill()

	t.Log("With MODEL_URI, and no model server")
	if conn, err := net.Dial("tcp", "127.0.0.1:8000"); err == nil {
		t.Fatal("the model server is still up", conn.Close())
	}
	stop = image.up(resolve(t, "MODEL_URI=iris.onnx").Services["data-subscriber"])
	arrive(300, 600)
	stop()

	t.Log("With the standalone profile's feed, which is also its api-with-model")
	stopFeed := image.up(standalone.Services["feed"])
	stop = image.up(subscriber)
	testkit.Eventually(t, "the feed's rows", func() bool { return countRows(t.Context(), database) >= 700 })
	stop()
	stopFeed()
}
