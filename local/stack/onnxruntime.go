package stack

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	onnxVersion    = "1.31.1"
	onnxNPMArchive = "ijnSghbDHVWaQ2nDPmVccPlCHI8kH1Mx1aJ4a/qzRP16bBcVs4E3EqZQKZCkhWnbqN1tuQWxagimFtDpbPYYQw=="
)

// ONNXRuntime returns the path of ONNX Runtime's library in the cache,
// fetching it the first time.
func ONNXRuntime(ctx context.Context, notify Notify) (string, error) {
	dir, err := CacheDir("onnxruntime")
	if err != nil {
		return "", err
	}
	library := filepath.Join(dir, "libonnxruntime.so")
	if runtime.GOOS == "darwin" {
		library = filepath.Join(dir, "libonnxruntime.dylib")
	}
	return library, fillOnce(ctx, dir, onnxVersion, func() error {
		notify.say("Fetching ONNX Runtime " + onnxVersion + " into " + dir)
		pack := exec.CommandContext(ctx, "npm", "pack", "--silent", "onnxruntime-node@"+onnxVersion)
		pack.Dir = dir
		name, err := output(pack)
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		defer file.Close()
		sum := sha512.New()
		if _, err := io.Copy(sum, file); err != nil {
			return err
		}
		if base64.StdEncoding.EncodeToString(sum.Sum(nil)) != onnxNPMArchive {
			return errors.New("wrong checksum")
		}
		unzipped, err := gzip.NewReader(io.NewSectionReader(file, 0, 1<<40))
		if err != nil {
			return err
		}
		platform := "/" + runtime.GOOS + "/" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
		for archive := tar.NewReader(unzipped); ; {
			header, err := archive.Next()
			if err != nil {
				return fmt.Errorf("no library for %s: %w", platform, err)
			}
			if strings.HasSuffix(path.Dir(header.Name), platform) && strings.HasPrefix(path.Base(header.Name), "libonnxruntime.") {
				content, err := io.ReadAll(archive)
				return errors.Join(err, os.WriteFile(library, content, 0o755))
			}
		}
	})
}
