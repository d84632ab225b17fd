//go:build real

package packaging

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/stack/tutorial"
	"github.com/sluice-ml/sluice/local/testkit"
)

func TestTheTarballRunsAnywhere(t *testing.T) {
	testkit.Binary(t) // built under the lock, so that make finds it up to date
	dir := t.TempDir()
	output(t, command(t, "make", "dist", "DIST_DIR="+dir))
	tarballs, _ := filepath.Glob(filepath.Join(dir, "sluice-*.tar.gz"))
	if len(tarballs) != 1 {
		t.Fatalf("make dist wrote %v, want one tarball", tarballs)
	}
	content, err := os.ReadFile(tarballs[0])
	testkit.Must(t, err)
	checksum, err := os.ReadFile(tarballs[0] + ".sha256")
	testkit.Must(t, err)
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(content), filepath.Base(tarballs[0])); string(checksum) != want {
		t.Errorf("the checksum file says %q, want %q", checksum, want)
	}
	output(t, command(t, "tar", "-C", dir, "-xzf", tarballs[0]))
	useInstallation(t, strings.TrimSuffix(tarballs[0], ".tar.gz"))
}

func TestInstallRunsAnywhereAndUninstallLeavesNoFile(t *testing.T) {
	testkit.Binary(t)
	prefix := filepath.Join(t.TempDir(), "my programs")
	for range 2 { // the second time is an upgrade
		output(t, command(t, "make", "install", "PREFIX="+prefix))
	}
	useInstallation(t, prefix)
	output(t, command(t, "make", "uninstall", "PREFIX="+prefix))
	if left := output(t, command(t, "find", prefix, "-type", "f")); left != "" {
		t.Errorf("uninstall left:\n%s", left)
	}
}

const ownPipeline = `
CREATE STREAM flowers (id INT, sepal_length DOUBLE, sepal_width DOUBLE, petal_length DOUBLE, petal_width DOUBLE) WITH (KAFKA_TOPIC = 'flowers');
CREATE MODEL species (sepal_length DOUBLE, sepal_width DOUBLE, petal_length DOUBLE, petal_width DOUBLE) RETURNS INT WITH (URI = 'mine.onnx');
CREATE TABLE scores (id int, species int);
INSERT INTO scores (id, species) SELECT id, PREDICT(species) FROM flowers;
`

// useInstallation runs the demo and a user's own pipeline through a link to
// the program, in another folder, with an empty cache.
func useInstallation(t *testing.T, root string) {
	t.Helper()
	for _, file := range []string{"LICENSE", "docs/install.md", "licenses/onnxruntime/ThirdPartyNotices.txt", "licenses/github.com/jackc/pgx/v5/LICENSE"} {
		if _, err := os.Stat(filepath.Join(root, "share/sluice", file)); err != nil {
			t.Error(err)
		}
	}
	postgres, err := stack.PostgresBinDir(t.Context(), nil)
	testkit.Must(t, err)
	home := t.TempDir()
	testkit.Must(t, os.Symlink(filepath.Join(root, "bin/sluice"), filepath.Join(home, "sluice")))
	sluice := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), filepath.Join(home, "sluice"), args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=/usr/bin:/bin", "SLUICE_POSTGRES_BIN=" + postgres, "ORT_DISABLE_TELEMETRY=1"}
		return output(t, cmd)
	}

	if said := sluice("demo", "--records", "1500"); !strings.Contains(said, "Rows:    1,500 (") {
		t.Errorf("the demo said:\n%s", said)
	}

	model, err := os.ReadFile(filepath.Join(root, "share/sluice/examples/iris/iris.onnx"))
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(home, "mine.onnx"), model, 0o600))
	testkit.Must(t, os.WriteFile(filepath.Join(home, "mine.sql"), []byte(ownPipeline), 0o600))
	database, broker := testkit.Database(t), testkit.Broker(t)
	testkit.Must(t, tutorial.Produce(t.Context(), broker, "flowers", 0, tutorial.Flowers))
	sluice("run", "--drain", "-f", "mine.sql", "--brokers", broker, "--database", database)

	conn, err := pgx.Connect(t.Context(), database)
	testkit.Must(t, err)
	defer conn.Close(t.Context())
	var got, want []int
	testkit.Must(t, conn.QueryRow(t.Context(), "SELECT array_agg(species ORDER BY id) FROM scores").Scan(&got))
	for i := range tutorial.Flowers {
		want = append(want, tutorial.Class(i))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("scores = %v, want %v", got, want)
	}
	if fetched, _ := filepath.Glob(filepath.Join(home, ".cache/*")); len(fetched) > 0 {
		t.Errorf("it fetched %v, though ONNX Runtime is installed with it", fetched)
	}
}
