package emulator

import (
	"archive/zip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sluice-ml/sluice/local/bundle"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/runtime/config"
)

// Build brings bin/bootstrap up to date in the checkout at root, and returns its path.
func Build(ctx context.Context, root string) (string, error) {
	unlock, err := stack.Lock(ctx, filepath.Join(root, "bin", ".bootstrap.lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if said, err := exec.CommandContext(ctx, "make", "-C", root, "bin/bootstrap").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build bin/bootstrap: %w\n%s", err, said)
	}
	return filepath.Abs(filepath.Join(root, "bin", "bootstrap"))
}

// Package packs a pipeline file as `make lambda` does, and unpacks it into an empty folder.
func Package(ctx context.Context, bootstrap, pipelineFile, dir string) error {
	path := filepath.Join(dir, "lambda.zip")
	if _, err := bundle.Write(ctx, bundle.Options{Settings: config.Settings{Pipeline: pipelineFile}, Bootstrap: bootstrap, Zip: path}); err != nil {
		return err
	}
	defer os.Remove(path)
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(dir, archive)
}
