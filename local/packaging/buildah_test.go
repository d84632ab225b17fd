//go:build real && image

package packaging

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/local/testkit"
)

// buildah builds and runs images with no engine and no registry. The
// Dockerfile's base images are stood in for by Debian from debootstrap.
type buildah struct {
	t                  *testing.T
	storage            []string
	goImage, slimImage string
}

func newBuildah(t *testing.T) *buildah {
	t.Helper()
	testkit.Debian(t, "buildah", "buildah")
	dir, remove, err := stack.TempDir("sluice-images-")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, remove()) })
	dockerfile, err := os.ReadFile(filepath.Join(testkit.Root(t), "Dockerfile"))
	testkit.Must(t, err)
	bases := regexp.MustCompile(`(?m)^FROM (\S+)`).FindAllStringSubmatch(string(dockerfile), -1)
	b := &buildah{t, []string{"--storage-driver", "vfs", "--root", dir + "/root", "--runroot", dir + "/run"}, bases[0][1], bases[1][1]}
	b.standIn(b.slimImage, debootstrap(t, "slim"), "/usr/local/bin:/usr/bin:/bin")
	b.standIn(b.goImage, debootstrap(t, "compiler", "--include=gcc,libc6-dev,make"), "/usr/local/go/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	return b
}

// debootstrap returns a cached tree of the smallest Debian, which reaches packages as this machine does.
func debootstrap(t *testing.T, name string, options ...string) string {
	t.Helper()
	dir, err := stack.CacheDir("debootstrap", name)
	testkit.Must(t, err)
	tree := filepath.Join(dir, "tree")
	testkit.Must(t, stack.FillOnce(t.Context(), dir, strings.Join(options, " "), func() error {
		output(t, command(t, testkit.Debian(t, "debootstrap", "debootstrap"), slices.Concat(options, []string{"--variant=minbase", "bookworm", tree})...))
		output(t, command(t, "install", "-D", "-m", "644", "/etc/ssl/certs/ca-certificates.crt", tree+"/etc/ssl/certs/ca-certificates.crt"))
		return errors.Join(
			os.WriteFile(tree+"/etc/apt/apt.conf.d/host", []byte(output(t, command(t, "apt-config", "dump", "Acquire"))), 0o644),
			os.RemoveAll(tree+"/var/cache/apt"), os.RemoveAll(tree+"/var/lib/apt/lists"), os.RemoveAll(tree+"/dev"),
		)
	}))
	return tree
}

func (b *buildah) standIn(image, tree, path string) {
	container := b.run("from", "scratch")
	b.run("add", "--quiet", container, tree, "/")
	b.run("config", "--env", "PATH="+path, "--env", "GOPATH=/go", container)
	b.run("commit", "--quiet", "--rm", "--disable-compression", container, image)
}

func (b *buildah) command(args ...string) *exec.Cmd {
	cmd := command(b.t, "buildah", slices.Concat(b.storage, args)...)
	cmd.Env = append(cmd.Env, "BUILDAH_ISOLATION=chroot", "BUILDAH_FORMAT=docker") // the OCI format has no health check
	return cmd
}

func (b *buildah) run(args ...string) string {
	b.t.Helper()
	return strings.TrimSpace(output(b.t, b.command(args...)))
}

// goEnv returns a setting of this machine's Go, whose toolchain and modules the stand-in borrows.
func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(output(t, command(t, "go", "env", name)))
}
