//go:build linux && amd64

package bundle

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/local/testkit"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

// options packs a pipeline, with a small program in place of bootstrap.
func options(t *testing.T, pipeline string) Options {
	t.Helper()
	dir := t.TempDir()
	o := Options{
		Settings:  config.Settings{Pipeline: filepath.Join(dir, "mine.sql"), ONNXRuntime: testkit.ONNXRuntime(t)},
		Bootstrap: filepath.Join(dir, "program"), Zip: filepath.Join(dir, "dist", "lambda.zip"),
	}
	testkit.Must(t, os.WriteFile(o.Pipeline, []byte(pipeline), 0o600))
	var program bytes.Buffer
	testkit.Must(t, binary.Write(&program, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1,
	}))
	testkit.Must(t, os.WriteFile(o.Bootstrap, program.Bytes(), 0o600))
	return o
}

func TestPackageHoldsModelsAndNoSecret(t *testing.T) {
	modelFile := filepath.Join(testkit.Root(t), "local/examples/iris/iris.onnx")
	t.Setenv("TOPICS", "a, b")
	t.Setenv("MODEL_URI", modelFile)
	t.Setenv("TOKEN", "hunter2")
	o := options(t, `
		CREATE STREAM s (a DOUBLE, b DOUBLE, c DOUBLE, d DOUBLE) WITH (KAFKA_TOPIC = '${TOPICS}');
		CREATE MODEL near (a DOUBLE, b DOUBLE, c DOUBLE, d DOUBLE) RETURNS INT WITH (URI = '${MODEL_URI:-other.onnx}');
		CREATE MODEL far (a DOUBLE) RETURNS INT WITH (URI = 'http://127.0.0.1:1/predict', AUTHORIZATION = 'Bearer ${TOKEN}');
		INSERT INTO scores (near, far) SELECT PREDICT(near), PREDICT(far) FROM s;
		CREATE TABLE counts AS SELECT COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 MINUTE) EMIT FINAL;`)
	o.Name, o.Include = "mine", []string{o.Pipeline}
	packed, err := Write(t.Context(), o)
	testkit.Must(t, err)
	if diff := cmp.Diff([]string{"Group=sluice-mine", "Topics=a,b", "Ticks=ENABLED"}, packed.Parameters); diff != "" {
		t.Error(diff)
	}
	if notes := strings.Join(packed.Notes, "\n"); !strings.Contains(notes, "secret: TOKEN.") || !strings.Contains(notes, "PARTITIONS") {
		t.Errorf("the notes are %s", notes)
	}

	archive, err := zip.OpenReader(o.Zip)
	testkit.Must(t, err)
	defer archive.Close()
	var listing []string
	for _, file := range archive.File {
		listing = append(listing, fmt.Sprintf("%o %s", file.Mode(), file.Name))
	}
	if diff := cmp.Diff([]string{
		"755 bootstrap", "644 pipeline.sql", "644 mine.sql", "644 models/1/iris.onnx", "755 libonnxruntime.so",
		"644 licenses/onnxruntime/LICENSE", "644 licenses/onnxruntime/ThirdPartyNotices.txt", "644 manifest.json",
	}, listing); diff != "" {
		t.Error(diff)
	}
	text, err := fs.ReadFile(archive, lambda.ManifestFile)
	testkit.Must(t, err)
	var manifest lambda.Manifest
	testkit.Must(t, json.Unmarshal(text, &manifest))
	if diff := cmp.Diff(lambda.Manifest{
		Models:    map[string]string{modelFile: "models/1/iris.onnx"},
		Variables: map[string]string{"TOPICS": "a, b", "MODEL_URI": modelFile, "SLUICE_NAME": "mine"},
		Required:  []string{"TOKEN"},
	}, manifest); diff != "" {
		t.Error(diff)
	}
}

func TestAModelThatCannotGiveWhatIsAskedIsNotPacked(t *testing.T) {
	t.Setenv("MODEL_URI", filepath.Join(testkit.Root(t), "local/examples/iris/iris.onnx"))
	_, err := Write(t.Context(), options(t, `
		CREATE STREAM s (a DOUBLE, b DOUBLE, c DOUBLE, d DOUBLE) WITH (KAFKA_TOPIC = 'a');
		CREATE MODEL m (a DOUBLE, b DOUBLE, c DOUBLE, d DOUBLE) RETURNS INT WITH (URI = '${MODEL_URI}');
		INSERT INTO t (p) SELECT PREDICT_PROBA(m) FROM s;`))
	if err == nil || !strings.Contains(err.Error(), "probabilities") {
		t.Errorf("got %v", err)
	}
}

func copying(with string) string {
	return "CREATE STREAM s (n INT) WITH (" + with + "); INSERT INTO t (n) SELECT n FROM s;"
}

func TestPackageWithoutAModelIsSmallAndRepeatable(t *testing.T) {
	var zips [2][]byte
	for i := range zips {
		o := options(t, copying("KAFKA_TOPIC = 'a'"))
		packed, err := Write(t.Context(), o)
		testkit.Must(t, err)
		if got := strings.Join(packed.Parameters, " "); got != "Group=sluice-t Topics=a Ticks=DISABLED" {
			t.Errorf("the parameters are %s", got)
		}
		zips[i], err = os.ReadFile(o.Zip)
		testkit.Must(t, err)
	}
	if !bytes.Equal(zips[0], zips[1]) || len(zips[0]) > 4096 {
		t.Errorf("the packages differ, or hold ONNX Runtime: %d and %d bytes", len(zips[0]), len(zips[1]))
	}
}

func TestRefusals(t *testing.T) {
	const plain = "KAFKA_TOPIC = 'a'"
	for _, c := range []struct {
		with   string
		change func(*Options)
		want   string
	}{
		{"PUBSUB_SUBSCRIPTION = 'sub'", nil, "triggers only for Kafka"},
		{"KAFKA_TOPIC = 'a.b,a-b'", nil, "a.b and a-b have the same"},
		{"KAFKA_TOPIC = '" + strings.Repeat("a", 121) + "'", nil, "too long for a trigger"},
		{plain, func(o *Options) { o.Name = "two words" }, "set SLUICE_GROUP"},
		{plain, func(o *Options) { o.Bootstrap = o.Pipeline }, "not built for Linux"},
		{plain, func(o *Options) { o.Include = []string{o.Pipeline, o.Pipeline} }, "already has a file called mine.sql"},
		{plain, func(o *Options) { testkit.Must(t, os.Truncate(o.Bootstrap, 251<<20)) }, "Lambda allows 250"},
	} {
		o := options(t, copying(c.with))
		if c.change != nil {
			c.change(&o)
		}
		_, err := Write(t.Context(), o)
		if _, written := os.Stat(o.Zip); err == nil || !strings.Contains(err.Error(), c.want) || written == nil {
			t.Errorf("got %v, want no package and an error with %q", err, c.want)
		}
	}
}

func TestWhatAmazonLinuxLacks(t *testing.T) {
	fine := []string{"GLIBC_2.2.5", "GLIBC_2.9", "GLIBC_2.34", "GLIBCXX_3.4", "GLIBCXX_3.4.29", "CXXABI_1.3.11", "CXXABI_TM_1", "GCC_3.0"}
	for _, lacking := range []string{"", "GLIBC_2.35", "GLIBC_2.100", "GLIBC_ABI_DT_RELR", "GLIBCXX_3.4.30"} {
		if got := firstLacking([]string{"libc.so.6"}, append(fine, lacking)); got != lacking {
			t.Errorf("got %q, want %q", got, lacking)
		}
	}
}

func TestAProgramThatNeedsAnotherLibraryIsRefused(t *testing.T) {
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "sh", "-c", `
		echo 'int extra(void) { return 0; }' | cc -shared -o libextra.so -x c - &&
		echo 'int extra(void); int main(void) { return extra(); }' | cc -o program -x c - -L. -lextra`)
	build.Dir = dir
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	if err := checkRuns(filepath.Join(dir, "program")); err == nil || !strings.Contains(err.Error(), "needs libextra.so") {
		t.Errorf("got %v", err)
	}
}
