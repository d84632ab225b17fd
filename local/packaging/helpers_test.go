package packaging

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/testkit"
)

// command runs in the checkout, with none of the developer's own sluice settings.
func command(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = testkit.Root(t)
	for _, variable := range os.Environ() {
		switch name, _, _ := strings.Cut(variable, "="); {
		case name == "SLUICE_POSTGRES_BIN":
		case strings.HasPrefix(name, "SLUICE_"), strings.HasPrefix(name, "MAKE"), name == "DATABASE_URL", name == "MODEL_URI":
			continue
		}
		cmd.Env = append(cmd.Env, variable)
	}
	cmd.Env = append(cmd.Env, "ORT_DISABLE_TELEMETRY=1")
	return cmd
}

// output runs a command that must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}
