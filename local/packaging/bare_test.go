//go:build real && image

package packaging

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// The machine has Go, a C compiler and make: no PostgreSQL, Python, npm or sudo.
func TestBareDebianRunsTheDemo(t *testing.T) {
	b := newBuildah(t)
	buildCache, err := stack.CacheDir("debootstrap", "go-build")
	testkit.Must(t, err)
	testkit.Must(t, os.MkdirAll(buildCache, 0o755))
	testkit.Must(t, os.Chown(buildCache, 1000, 1000))

	for _, user := range []struct{ name, goCache string }{{"ann", buildCache}, {"root", goEnv(t, "GOCACHE")}} {
		machine := b.run("from", "--pull-never", b.goImage)
		b.run("run", machine, "useradd", "--uid", "1000", "--create-home", "ann")
		b.run("add", "--quiet", "--chown", "1000:1000", machine, ".", "/home/ann/sluice")
		said := b.run("run", "--user", user.name, "--workingdir", "/home/ann/sluice", "--env", "GOCACHE=/go/cache", "--env", "ORT_DISABLE_TELEMETRY=1",
			"--volume", goEnv(t, "GOROOT")+":/usr/local/go:ro", "--volume", goEnv(t, "GOMODCACHE")+":/go/pkg/mod:ro", "--volume", user.goCache+":/go/cache",
			machine, "sh", "-c", "umask 077 && make run 2>&1 && echo left: $(ls /tmp)")
		t.Logf("as %s:\n%s", user.name, said)
		for _, want := range []string{"Fetching PostgreSQL", "Fetching ONNX Runtime", "Checked: each record is stored once"} {
			if !strings.Contains(said, want) {
				t.Errorf("as %s, make run did not say %q", user.name, want)
			}
		}
		if !strings.HasSuffix(said, "left:") {
			t.Errorf("as %s, make run left files in /tmp", user.name)
		}
		b.run("rm", machine)
	}
}
