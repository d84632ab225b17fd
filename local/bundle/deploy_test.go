//go:build real

package bundle_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice-ml/sluice/local/testkit"
)

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = testkit.Root(t), t.Output()
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=http://"+testkit.FreeAddr(t),
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_DEFAULT_REGION=us-east-1")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(program), err, out)
	}
	return out
}

func TestTemplatePassesCfnLint(t *testing.T) {
	python := testkit.Python(t, filepath.Join(testkit.Root(t), "local/bundle/testdata/requirements.txt"))
	run(t, filepath.Join(filepath.Dir(python), "cfn-lint"), "--include-checks", "I", "--template", "infra/template.yaml")
}

// A new property of the trigger has to be added here, by someone who has checked that it cannot drop a record.
func TestTemplateTriggersCannotDropARecord(t *testing.T) {
	python := testkit.Python(t, filepath.Join(testkit.Root(t), "local/bundle/testdata/requirements.txt"))
	var template struct {
		Parameters map[string]struct{ Default any }
		Resources  struct {
			Each []json.RawMessage `json:"Fn::ForEach::Triggers"`
		}
	}
	var resources map[string]struct{ Properties map[string]any }
	if err := json.Unmarshal(run(t, python, "-c",
		"import json; from cfnlint.decode import cfn_yaml; print(json.dumps(cfn_yaml.load('infra/template.yaml')))"), &template); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(template.Resources.Each[2], &resources); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{
		"AmazonManagedKafkaEventSourceConfig", "BatchSize", "Enabled", "EventSourceArn", "FunctionName",
		"MaximumBatchingWindowInSeconds", "SourceAccessConfigurations", "StartingPosition", "Topics",
	}, slices.Sorted(maps.Keys(resources["Trigger&{Topic}"].Properties))); diff != "" {
		t.Error(diff)
	}
	if got := template.Parameters["StartingPosition"].Default; got != "TRIM_HORIZON" {
		t.Errorf("a new trigger starts at %v", got)
	}
}

func TestMakeDeployHandsSAMThePackageAndItsParameters(t *testing.T) {
	testkit.ONNXRuntime(t)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sam"), []byte("#!/bin/sh\ntest -s dist/lambda.zip && printf '[%s]' \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	said := string(run(t, "make", "-s", "deploy", "PIPELINE=local/examples/iris/pipeline.sql", "STACK=iris",
		"PARAMETERS=SubnetIds=a,b DatabaseSecretArn=rds!db DatabaseUrl=postgres://db/ml?sslmode=require&connect_timeout=5"))
	for _, want := range []string{
		"[deploy][--language-extensions][--template-file][infra/template.yaml][--stack-name][iris]",
		"[--parameter-overrides][Group=sluice-iris_prediction][Topics=postgres-source-iris_data][Ticks=DISABLED]" +
			"[SubnetIds=a,b][DatabaseSecretArn=rds!db][DatabaseUrl=postgres://db/ml?sslmode=require&connect_timeout=5]",
	} {
		if !strings.Contains(said, want) {
			t.Errorf("make deploy ran %s\nwithout %s", said, want)
		}
	}
}
