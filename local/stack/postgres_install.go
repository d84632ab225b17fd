package stack

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Notify is told, in a short sentence, of a download that is about to start. It may be nil.
type Notify func(string)

func (n Notify) say(message string) {
	if n != nil {
		n(message)
	}
}

// PostgresBinDir returns the folder of PostgreSQL's server programs:
// SLUICE_POSTGRES_BIN if it is set, else an installed server's.
func PostgresBinDir(_ context.Context, _ Notify) (string, error) {
	if dir := os.Getenv("SLUICE_POSTGRES_BIN"); dir != "" {
		if !onPath(filepath.Join(dir, "initdb")) {
			return "", errors.New("SLUICE_POSTGRES_BIN is " + dir + ", which holds no initdb")
		}
		return filepath.Abs(dir)
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New("no PostgreSQL server found: install one, or set SLUICE_POSTGRES_BIN to the folder of initdb")
}
