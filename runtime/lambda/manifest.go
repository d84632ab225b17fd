package lambda

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The fixed names in a Lambda package.
const (
	BootstrapFile   = "bootstrap"
	PipelineFile    = "pipeline.sql"
	ManifestFile    = "manifest.json"
	ONNXRuntimeFile = "libonnxruntime.so"
)

// Manifest makes the pipeline file mean on Lambda what it meant where it was packed.
type Manifest struct {
	// Models maps the URI of each model file to its path in the package.
	Models map[string]string `json:"models,omitempty"`

	// Variables chose the pipeline's name, a topic or a model file. They are
	// defaults for the function's environment.
	Variables map[string]string `json:"variables,omitempty"`

	// Required were set too, but may be secret, and so are not in the package.
	// Without them the pipeline would silently fall back on its defaults.
	Required []string `json:"required,omitempty"`
}

// applyManifest reads the manifest in dir, if there is one, and completes the environment from it.
func applyManifest(dir string) (Manifest, error) {
	var manifest Manifest
	text, err := os.ReadFile(filepath.Join(dir, ManifestFile))
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return manifest, fmt.Errorf("read %s: %w", ManifestFile, err)
	}
	for _, name := range manifest.Required {
		if os.Getenv(name) == "" {
			return manifest, fmt.Errorf("%s was set when the pipeline was packed, but is not now: add it to the secret that "+
				"SLUICE_ENV_SECRET names, or to the function's environment", name)
		}
	}
	for name, value := range manifest.Variables {
		if _, set := os.LookupEnv(name); set {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return manifest, fmt.Errorf("set %s: %w", name, err)
		}
	}
	return manifest, nil
}
