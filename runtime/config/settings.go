// Package config is the one place where settings become a built function.
package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// Version is this build's release.
const Version = "0.1.0-dev"

// Settings are shared by every runtime. Each is a flag and an environment variable.
type Settings struct {
	Pipeline string `name:"pipeline" short:"f" env:"SLUICE_PIPELINE" default:"pipeline.sql" placeholder:"FILE" help:"The pipeline file (default ${default})."`
	Database string `name:"database" env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL, as postgres://user:password@host:5432/database."`
	Name     string `name:"name" env:"SLUICE_NAME" placeholder:"NAME" help:"The key of the stored progress (default: the first output table's name)."`

	Registry    string `name:"schema-registry" env:"SLUICE_SCHEMA_REGISTRY" placeholder:"URL" help:"A Confluent-compatible Schema Registry, with any user and password in the URL."`
	ONNXRuntime string `name:"onnxruntime" env:"SLUICE_ONNXRUNTIME" placeholder:"FILE" help:"ONNX Runtime's shared library (default: the one installed with sluice)."`

	Timeout time.Duration `name:"transaction-timeout" env:"SLUICE_TRANSACTION_TIMEOUT" default:"1m" placeholder:"DURATION" help:"How long a transaction may take before it is given up, or ended by another worker (default ${default})."`

	LogLevel  slog.Level `name:"log-level" env:"SLUICE_LOG_LEVEL" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default ${default})."`
	LogFormat string     `name:"log-format" env:"SLUICE_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
}

// Logger returns a logger to standard error.
func (s Settings) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// ReadPipeline parses the pipeline file, with variables from the environment.
func (s Settings) ReadPipeline() (*pipeline.Pipeline, error) {
	text, err := os.ReadFile(s.Pipeline)
	if err != nil {
		return nil, data.Permanentf("%w: name the pipeline file with -f or SLUICE_PIPELINE, or draft one with `sluice init`", err)
	}
	return pipeline.Parse(s.Pipeline, text, os.LookupEnv)
}

// FindONNXRuntime returns the library that the setting names, or else the one
// beside the executable, in its installation or in the user's cache.
func (s Settings) FindONNXRuntime() (string, error) {
	if s.ONNXRuntime != "" {
		return s.ONNXRuntime, nil
	}
	name := "libonnxruntime.so"
	if runtime.GOOS == "darwin" {
		name = "libonnxruntime.dylib"
	}
	var folders []string
	if executable, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Dir(executable), filepath.Join(filepath.Dir(executable), "..", "lib", "sluice"))
	}
	if cache, err := os.UserCacheDir(); err == nil {
		folders = append(folders, filepath.Join(cache, "sluice", "onnxruntime"))
	}
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name), nil
		}
	}
	return "", fmt.Errorf("%s is in none of %v: `make build` fetches it, or name it with SLUICE_ONNXRUNTIME", name, folders)
}
