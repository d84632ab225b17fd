package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Notify is told, in a short sentence, of a download that is about to start. It may be nil.
type Notify func(string)

func (n Notify) say(message string) {
	if n != nil {
		n(message)
	}
}

// PostgresBinDir returns the folder of PostgreSQL's programs: SLUICE_POSTGRES_BIN
// if it is set, else an installed server's, else that of one which it gets
// from the system's package manager.
func PostgresBinDir(ctx context.Context, notify Notify) (string, error) {
	if dir := os.Getenv("SLUICE_POSTGRES_BIN"); dir != "" {
		if !hasServer(dir) {
			return "", fmt.Errorf("SLUICE_POSTGRES_BIN is %s, which does not hold initdb and postgres", dir)
		}
		return filepath.Abs(dir)
	}
	if dir := installedPostgres(); dir != "" {
		return dir, nil
	}
	const remedy = "install PostgreSQL's server, 14 or later, or set SLUICE_POSTGRES_BIN to the folder of its initdb"
	if !onPath("apt-get") {
		return "", errors.New("no PostgreSQL server found: " + remedy)
	}
	dir, err := unpackPostgres(ctx, notify)
	if err != nil {
		return "", fmt.Errorf("fetch PostgreSQL: %w\nTo do without the download, %s", err, remedy)
	}
	return dir, nil
}

func hasServer(dir string) bool {
	return onPath(dir+"/initdb") && onPath(dir+"/postgres")
}

func installedPostgres() string {
	if link, err := exec.LookPath("initdb"); err == nil {
		if initdb, err := filepath.EvalSymlinks(link); err == nil && hasServer(filepath.Dir(initdb)) {
			return filepath.Dir(initdb)
		}
	}
	// Debian, the PostgreSQL project's RPMs and Homebrew keep the server off PATH.
	for _, pattern := range []string{"usr/lib/postgresql/[1-9][0-9]", "usr/pgsql-[1-9][0-9]", "opt/homebrew/opt/postgresql@*"} {
		if found := glob("/", pattern+"/bin/initdb"); len(found) > 0 {
			return filepath.Dir(found[len(found)-1])
		}
	}
	return ""
}

func unpackPostgres(ctx context.Context, notify Notify) (string, error) {
	if _, err := os.Stat("/usr/share/zoneinfo/UTC"); err != nil {
		return "", errors.New("it reads time zones from /usr/share/zoneinfo, which is missing: apt-get install tzdata")
	}
	dir, err := serverCacheDir("postgresql")
	if err != nil {
		return "", err
	}
	bin := filepath.Join(dir, "launchers")
	return bin, FillOnce(ctx, dir, dir, func() error { // launchers hold the path, so a moved cache is refilled
		notify.say("Fetching PostgreSQL with apt into " + dir)
		root, err := unpackDebian(ctx, dir, "postgresql")
		if err != nil {
			return err
		}
		if err := os.Mkdir(bin, 0o755); err != nil {
			return err
		}
		for _, program := range glob(dir, "usr/lib/postgresql/*/bin/*") {
			script := fmt.Sprintf("#!/bin/sh\nLD_LIBRARY_PATH=%s exec %s \"$@\"\n", ShellQuote(root.libraryPath()), ShellQuote(program))
			if err := os.WriteFile(filepath.Join(bin, filepath.Base(program)), []byte(script), 0o755); err != nil {
				return err
			}
		}
		if !hasServer(bin) {
			return errors.New("apt gave no server programs")
		}
		return run(exec.CommandContext(ctx, "chmod", "-R", "a+rX", dir)) // whatever the umask
	})
}

// ShellQuote makes text one word of a shell command.
func ShellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
