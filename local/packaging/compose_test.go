//go:build real

package packaging

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// project is the compose file as Docker Compose resolves it.
type project struct {
	Services map[string]service
	Networks map[string]struct {
		Name     string
		External bool
	}
}

type service struct {
	ContainerName string `json:"container_name"`
	Image         string
	Command       []string
	Environment   map[string]string
	Volumes       []volume
	Tmpfs         []string
	Networks      map[string]struct{ Aliases []string }
	Ports         []struct {
		HostIP string `json:"host_ip"`
	}
}

type volume struct {
	Type, Source, Target string
	ReadOnly             bool `json:"read_only"`
}

func dockerCompose(t *testing.T) string {
	t.Helper()
	return filepath.Join(testkit.Conda(t, "docker-compose=5.5.1"), "docker-compose")
}

// checkout links to the checkout's files from a folder that has no developer's .env.
func checkout(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"Makefile", "Dockerfile", "docker-compose.yaml", "local", "infra"} {
		testkit.Must(t, os.Symlink(filepath.Join(testkit.Root(t), name), filepath.Join(dir, name)))
	}
	return dir
}

func resolve(t *testing.T, environment ...string) (p project) {
	t.Helper()
	cmd := command(t, dockerCompose(t), "config", "--format", "json")
	cmd.Dir, cmd.Env = checkout(t), append(cmd.Env, environment...)
	testkit.Must(t, json.Unmarshal([]byte(output(t, cmd)), &p))
	return p
}

func TestComposeDropsIntoTheTutorialsStack(t *testing.T) {
	p := resolve(t)
	subscriber := p.Services["data-subscriber"]
	if len(p.Services) != 1 || subscriber.ContainerName != "data-subscriber" {
		t.Errorf("with no profile the services are %v, want only the container data-subscriber", slices.Sorted(maps.Keys(p.Services)))
	}
	if network := p.Networks["default"]; network.Name != "mlops-network" || !network.External {
		t.Errorf("the network is %+v, want the external mlops-network", network)
	}
	want := map[string]string{
		"SLUICE_PIPELINE": "/pipeline/pipeline.sql",
		"SLUICE_BROKERS":  "broker:29092",
		"SLUICE_GROUP":    "iris-data-consumer-group",
		"DATABASE_URL":    "postgres://targetuser:targetpassword@target-postgres-server:5432/targetdatabase",
		"MODEL_URI":       "http://api-with-model:8000/predict",
	}
	if diff := cmp.Diff(want, subscriber.Environment); diff != "" {
		t.Errorf("environment (-want +got):\n%s", diff)
	}
}

func TestComposeProfilesAreCompleteAndOnLoopback(t *testing.T) {
	p := resolve(t, "COMPOSE_PROFILES=standalone,dashboard")
	var hosts []string
	for name, service := range p.Services {
		hosts = append(append(hosts, name), service.Networks["default"].Aliases...)
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && (err != nil || !volume.ReadOnly) {
				t.Errorf("%s mounts %+v, which must exist and be read-only: %v", name, volume, err)
			}
		}
	}
	slices.Sort(hosts)
	if want := []string{"api-with-model", "broker", "data-subscriber", "feed", "grafana", "target-postgres-server"}; !slices.Equal(hosts, want) {
		t.Errorf("the network's hosts are %v, want %v", hosts, want)
	}
	if got, want := p.Services["broker"].Image, "apache/kafka:"+stack.KafkaVersion; got != want {
		t.Errorf("the broker is %s, but the tests run %s", got, want)
	}
	datasource, err := os.ReadFile(filepath.Join(testkit.Root(t), "infra/grafana/datasources/postgres.yaml"))
	testkit.Must(t, err)
	for _, match := range regexp.MustCompile(`\$(\w+)`).FindAllStringSubmatch(string(datasource), -1) {
		if p.Services["grafana"].Environment[match[1]] == "" {
			t.Errorf("the data source reads %s, which grafana is not given", match[0])
		}
	}
}

// makeUp runs `make up` with a docker that has no engine: it has no network
// until one is made, and answers `compose up` with what it would start.
func makeUp(t *testing.T, dir string, args ...string) (p project) {
	t.Helper()
	docker := filepath.Join(dir, "docker")
	testkit.Must(t, os.WriteFile(docker, fmt.Appendf(nil, `#!/bin/sh
case "$*" in
  "network inspect mlops-network") test -d network ;;
  "network create mlops-network") mkdir network ;;
  "compose up --detach --build") test -d network && %s config --format json ;;
  *) exit 2 ;;
esac
`, stack.ShellQuote(dockerCompose(t))), 0o700))
	cmd := command(t, "make", append([]string{"--silent", "up", "DOCKER=./docker"}, args...)...)
	cmd.Dir = dir
	testkit.Must(t, json.Unmarshal([]byte(output(t, cmd)), &p))
	return p
}

func TestMakeUpMountsAUsersOwnPipeline(t *testing.T) {
	dir, own := checkout(t), filepath.Join(t.TempDir(), "Ann's models")
	testkit.Must(t, os.Mkdir(own, 0o755))
	testkit.Must(t, os.WriteFile(filepath.Join(own, "fraud v2.sql"), nil, 0o644))
	pipeline := "PIPELINE=" + filepath.Join(own, "fraud v2.sql")
	settings := func(p project) string {
		env := p.Services["data-subscriber"].Environment
		return strings.Join([]string{env["SLUICE_PIPELINE"], env["SLUICE_GROUP"], env["MODEL_URI"], env["THRESHOLD"]}, "|")
	}

	p := makeUp(t, dir, "PROFILES=standalone")
	if got, want := settings(p), "/pipeline/pipeline.sql|iris-data-consumer-group|http://api-with-model:8000/predict|"; got != want || len(p.Services) != 4 {
		t.Errorf("with no pipeline: %s and %d services, want %s and 4", got, len(p.Services), want)
	}

	p = makeUp(t, dir, pipeline)
	if got, want := settings(p), "/pipeline/fraud v2.sql|||"; got != want {
		t.Errorf("with a pipeline: %s, want %s (neither the tutorial's group nor its model)", got, want)
	}
	if got, want := p.Services["data-subscriber"].Volumes, []volume{{"bind", own, "/pipeline", true}}; !slices.Equal(got, want) {
		t.Errorf("mounts %v, want %v", got, want)
	}

	testkit.Must(t, os.WriteFile(filepath.Join(dir, ".env"), []byte("SLUICE_GROUP=mine\r\nTHRESHOLD=0.9\r\n"), 0o600))
	if got, want := settings(makeUp(t, dir, pipeline, "MODEL_URI=v2.onnx")), "/pipeline/fraud v2.sql|mine|v2.onnx|0.9"; got != want {
		t.Errorf("with .env: %s, want %s", got, want)
	}

	said, err := command(t, "make", "up", "DOCKER=false", "PIPELINE=missing.sql").CombinedOutput()
	if err == nil || !strings.Contains(string(said), "missing.sql, which is not a file") {
		t.Errorf("with a missing pipeline: %v, %s", err, said)
	}
}

func TestDockerfilePassesHadolint(t *testing.T) {
	hadolint := filepath.Join(filepath.Dir(testkit.Python(t, "testdata/requirements.txt")), "hadolint")
	output(t, command(t, hadolint, "--failure-threshold", "style", "Dockerfile"))
}
