package stack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Debian returns the path of a command, first installing its Debian package
// if the command is missing. Installing needs root.
func Debian(ctx context.Context, command, debianPackage string) (string, error) {
	if path, err := lookSystemPath(command); err == nil {
		return path, nil
	}
	if os.Geteuid() != 0 || !onPath("apt-get") {
		return "", fmt.Errorf("%s is missing: install it (on Debian: apt-get install %s)", command, debianPackage)
	}
	lock, err := CacheDir("apt.lock")
	if err != nil {
		return "", err
	}
	unlock, err := Lock(ctx, lock)
	if err != nil {
		return "", err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx) // an install that is cut short leaves dpkg needing repair
	install := []string{"-o", "DPkg::Lock::Timeout=600", "install", debianPackage}
	if apt(ctx, install...) != nil { // the package lists may be missing or stale
		if err := apt(ctx, "update"); err != nil {
			return "", err
		}
		if err := apt(ctx, install...); err != nil {
			return "", err
		}
	}
	return lookSystemPath(command)
}

// lookSystemPath also looks in /usr/sbin, which only root has on its PATH.
func lookSystemPath(command string) (string, error) {
	if path, err := exec.LookPath(command); err == nil {
		return path, nil
	}
	return exec.LookPath(filepath.Join("/usr/sbin", command))
}

func apt(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "apt-get", append([]string{"-qq", "--yes", "--no-install-recommends"}, args...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return run(cmd)
}

// unpacked is a folder of Debian packages' files, laid out as they would be under /.
type unpacked string

// unpackDebian downloads a package and what the system lacks of its
// dependencies, and unpacks them into dir. apt checks their signatures. It
// needs no privilege, runs no package's scripts and starts no service.
func unpackDebian(ctx context.Context, dir, debianPackage string) (unpacked, error) {
	state, remove, err := TempDir("sluice-apt-")
	if err != nil {
		return "", err
	}
	defer remove() //nolint:errcheck // only downloads are left
	lists, archives := filepath.Join(state, "lists"), filepath.Join(state, "archives")
	if err := errors.Join(os.MkdirAll(filepath.Join(lists, "partial"), 0o755), os.MkdirAll(filepath.Join(archives, "partial"), 0o755)); err != nil {
		return "", err
	}
	private := []string{"-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + state, "-o", "Debug::NoLocking=true"}
	for _, step := range [][]string{{"update"}, {"install", "--download-only", debianPackage}} {
		if err := apt(ctx, slices.Concat(private, step)...); err != nil {
			return "", err
		}
	}
	for _, name := range glob(archives, "*.deb") {
		if err := run(exec.CommandContext(ctx, "dpkg-deb", "--extract", name, dir)); err != nil {
			return "", err
		}
	}
	return unpacked(dir), nil
}

// libraryPath is the LD_LIBRARY_PATH that the unpacked programs need.
func (u unpacked) libraryPath() string {
	return strings.Join(slices.Concat(glob(string(u), "lib/*-linux-*"), glob(string(u), "usr/lib/*-linux-*")), ":")
}

// glob matches a pattern under dir, whose own name is no pattern.
func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // fails only for a bad pattern
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}
