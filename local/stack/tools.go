package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	uvRequirement         = "uv==0.14.0"
	mavenDependencyPlugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
)

// Python returns the interpreter of a cached virtual environment that holds
// what the requirements file lists. Other programs are beside it.
func Python(ctx context.Context, requirementsFile string) (string, error) {
	requirements, err := os.ReadFile(requirementsFile)
	if err != nil {
		return "", err
	}
	dir, err := CacheDir("python", digest(string(requirements)))
	if err != nil {
		return "", err
	}
	python := filepath.Join(dir, "bin", "python")
	return python, FillOnce(ctx, dir, "", func() error {
		uv, err := installUV(ctx)
		if err != nil {
			return err
		}
		if err := run(exec.CommandContext(ctx, "python3", "-m", "venv", "--without-pip", dir)); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, uv, "pip", "install", "--quiet", "--python", python, "--requirements", requirementsFile))
	})
}

// installUV is worth its download: uv installs many times faster than pip.
func installUV(ctx context.Context) (string, error) {
	dir, err := CacheDir("uv")
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin", "uv"), FillOnce(ctx, dir, uvRequirement, func() error {
		if err := run(exec.CommandContext(ctx, "python3", "-m", "venv", dir)); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, filepath.Join(dir, "bin", "pip"), "install", "--quiet", uvRequirement))
	})
}

// Classpath returns a Java class path of Maven artifacts, each written
// group:artifact:version, and of what they need at run time.
func Classpath(ctx context.Context, artifacts ...string) (string, error) {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		part := strings.Split(artifact, ":")
		if len(part) != 3 {
			return "", fmt.Errorf("artifact %q: write group:artifact:version", artifact)
		}
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n", part[0], part[1], part[2])
	}
	dir, err := CacheDir("java", digest(artifacts...))
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "jars", "*"), FillOnce(ctx, dir, "", func() error {
		// Maven's local repository is not safe for two writers.
		unlock, err := Lock(ctx, filepath.Join(dir, "..", "maven.lock"))
		if err != nil {
			return err
		}
		defer unlock()
		pom := "<project><modelVersion>4.0.0</modelVersion><groupId>sluice</groupId><artifactId>classpath</artifactId><version>0</version>\n" +
			"<dependencies>\n" + dependencies.String() + "</dependencies></project>\n"
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644); err != nil {
			return err
		}
		mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", mavenDependencyPlugin+":copy-dependencies",
			"-DincludeScope=runtime", "-Dmdep.prependGroupId", "-DoutputDirectory=jars")
		mvn.Dir = dir
		return run(mvn)
	})
}

// Conda returns the bin folder of a cached environment that holds a package
// of conda-forge, such as postgresql=14. It needs micromamba.
func Conda(ctx context.Context, spec string) (string, error) {
	dir, err := serverCacheDir("conda", digest(spec))
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(dir, "env")
	return filepath.Join(prefix, "bin"), FillOnce(ctx, dir, spec, func() error {
		return run(exec.CommandContext(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", spec))
	})
}
