package testkit

import (
	"os"
	"testing"

	"github.com/sluice-ml/sluice/local/stack"
)

// Python returns the interpreter of a cached virtual environment that holds
// what the requirements file lists. Other programs are beside it. Telemetry is
// turned off for this process's children.
func Python(t testing.TB, requirementsFile string) string {
	t.Helper()
	for name, value := range map[string]string{
		"ORT_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "SAM_CLI_TELEMETRY": "0", "DO_NOT_TRACK": "1",
	} {
		Must(t, os.Setenv(name, value)) // t.Setenv forbids parallel tests
	}
	python, err := stack.Python(t.Context(), requirementsFile)
	Must(t, err)
	return python
}

// Classpath returns a Java class path of Maven artifacts, each written group:artifact:version.
func Classpath(t testing.TB, artifacts ...string) string {
	t.Helper()
	classpath, err := stack.Classpath(t.Context(), artifacts...)
	Must(t, err)
	return classpath
}

// Debian returns the path of a command, installing its package if it is missing.
func Debian(t testing.TB, command, debianPackage string) string {
	t.Helper()
	path, err := stack.Debian(t.Context(), command, debianPackage)
	Must(t, err)
	return path
}

// Conda returns the bin folder of a cached environment that holds a package of conda-forge.
func Conda(t testing.TB, spec string) string {
	t.Helper()
	dir, err := stack.Conda(t.Context(), spec)
	Must(t, err)
	return dir
}
