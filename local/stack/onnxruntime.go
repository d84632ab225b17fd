package stack

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const onnxVersion = "1.31.1"

// onnxWheel is Microsoft's Python package for one platform. It holds the plain
// C library, which needs no Python, with its licence and notices.
type onnxWheel struct{ platform, sha256, member, library string }

func onnxWheelFor(system string) (onnxWheel, bool) {
	const linux, macOS = "libonnxruntime.so." + onnxVersion, "libonnxruntime." + onnxVersion + ".dylib"
	wheel, found := map[string]onnxWheel{
		"linux/amd64":  {"manylinux_2_28_x86_64", "1f3dea47f2f0e5117c2404cea7d21fd253ae7836a3bf167a501cdfbb2600d536", linux, "libonnxruntime.so"},
		"linux/arm64":  {"manylinux_2_28_aarch64", "0b9a492176886992e0e875f06bc0367e333f5fff11711a2d642e18b02f3009cc", linux, "libonnxruntime.so"},
		"darwin/arm64": {"macosx_14_0_arm64", "96dd2564b10ea7153ad9c207e7cd8e5917cb3ba521e0e0a62ac03486fdc8d56c", macOS, "libonnxruntime.dylib"},
	}[system]
	return wheel, found
}

// ONNXRuntime returns the path of ONNX Runtime's library in the cache,
// fetching it the first time. LICENSE and ThirdPartyNotices.txt are beside it.
func ONNXRuntime(ctx context.Context, notify Notify) (string, error) {
	const remedy = "set SLUICE_ONNXRUNTIME to the path of ONNX Runtime " + onnxVersion + "'s library"
	system := runtime.GOOS + "/" + runtime.GOARCH
	wheel, found := onnxWheelFor(system)
	if !found {
		return "", fmt.Errorf("there is no ONNX Runtime to fetch for %s: %s", system, remedy)
	}
	dir, err := CacheDir("onnxruntime")
	if err != nil {
		return "", err
	}
	err = FillOnce(ctx, dir, onnxVersion, func() error {
		notify.say("Fetching ONNX Runtime " + onnxVersion + " with pip into " + dir)
		content, err := wheel.download(ctx)
		if err != nil {
			return err
		}
		return wheel.extract(content, dir)
	})
	if err != nil {
		return "", fmt.Errorf("fetch ONNX Runtime: %w\nTo do without the download, %s", err, remedy)
	}
	return filepath.Join(dir, wheel.library), nil
}

func (w onnxWheel) download(ctx context.Context) ([]byte, error) {
	dir, remove, err := TempDir("sluice-pip-")
	if err != nil {
		return nil, err
	}
	defer remove() //nolint:errcheck // only downloads are left
	cmd, err := pip(ctx, dir, "download", "--quiet", "--no-deps", "--only-binary", ":all:", "--python-version", "3.12",
		"--platform", w.platform, "--dest", dir, "onnxruntime=="+onnxVersion)
	if err != nil {
		return nil, err
	}
	if err := run(cmd); err != nil {
		return nil, err
	}
	wheels := glob(dir, "*.whl")
	if len(wheels) != 1 {
		return nil, fmt.Errorf("pip saved %d packages, not one", len(wheels))
	}
	return os.ReadFile(wheels[0])
}

// pip returns a command of the system's pip or, without one, of Debian's, unpacked under dir.
func pip(ctx context.Context, dir string, args ...string) (*exec.Cmd, error) {
	args = append([]string{"-m", "pip", "--disable-pip-version-check"}, args...)
	if run(exec.CommandContext(ctx, "python3", "-c", "import pip")) == nil {
		return exec.CommandContext(ctx, "python3", args...), nil
	}
	if !onPath("apt-get") {
		return nil, errors.New("it needs python3 with pip, which is not installed")
	}
	root, err := unpackDebian(ctx, dir, "python3-pip")
	if err != nil {
		return nil, err
	}
	python := filepath.Join(dir, "usr/bin/python3")
	if !onPath(python) {
		python = "/usr/bin/python3" // apt leaves out what is installed
	}
	cmd := exec.CommandContext(ctx, python, args...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+root.libraryPath(), "PYTHONPATH="+filepath.Join(dir, "usr/lib/python3/dist-packages"))
	return cmd, nil
}

func (w onnxWheel) extract(content []byte, dir string) error {
	if sum := fmt.Sprintf("%x", sha256.Sum256(content)); sum != w.sha256 {
		return fmt.Errorf("the download's SHA-256 is %s, not the pinned %s", sum, w.sha256)
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	for member, name := range map[string]string{
		"capi/" + w.member: w.library, "LICENSE": "LICENSE", "ThirdPartyNotices.txt": "ThirdPartyNotices.txt",
	} {
		file, err := fs.ReadFile(archive, "onnxruntime/"+member)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), file, 0o644); err != nil {
			return err
		}
	}
	return nil
}
