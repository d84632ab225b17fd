package examples_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sluice-ml/sluice/local/testkit"
)

func TestContinuousExamplesGiveTheirExpectedOutput(t *testing.T) {
	for example, fixtures := range map[string][]string{
		"monitoring": {"fixtures/flowers.jsonl"},
		"fraud":      {"customers=fixtures/customers.jsonl", "payments=fixtures/payments.jsonl", "labels=fixtures/labels.jsonl"},
		"wordcount":  {"fixtures/lines.json"},
	} {
		t.Run(example, func(t *testing.T) {
			invoke := exec.CommandContext(t.Context(), testkit.Binary(t), append([]string{
				"invoke", "-f", "pipeline.sql", "--flush", "--expect", "fixtures/expected.json",
			}, fixtures...)...)
			invoke.Dir = example
			invoke.Env = append(os.Environ(), "DATABASE_URL="+testkit.Database(t), "SLUICE_ONNXRUNTIME="+testkit.ONNXRuntime(t), "MODEL_URI=",
				"ORT_DISABLE_TELEMETRY=1")
			if output, err := invoke.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
