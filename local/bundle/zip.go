package bundle

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/flate"
)

// maxUnpackedBytes is Lambda's limit on a package.
const maxUnpackedBytes = 250 << 20

// entry is a file of the package, copied from a path or else made of content.
type entry struct {
	name, from string
	content    []byte
	executable bool
}

func checkEntries(entries []entry) error {
	var total int64
	taken := map[string]bool{}
	for _, e := range entries {
		if taken[e.name] {
			return fmt.Errorf("the package already has a file called %s: rename %s", e.name, e.from)
		}
		taken[e.name] = true
		if e.from == "" {
			continue
		}
		info, err := os.Stat(e.from)
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a folder: name the files in it", e.from)
		}
		total += info.Size()
	}
	if total > maxUnpackedBytes {
		return fmt.Errorf("the package would unpack to %d MiB, and Lambda allows %d: put the largest model behind a model server", total>>20, maxUnpackedBytes>>20)
	}
	return nil
}

// writeZip gives the same bytes for the same files, so that deploying an
// unchanged pipeline changes nothing.
func writeZip(path string, entries []entry) error {
	if err := checkEntries(entries); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(file)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.DefaultCompression) })
	for _, e := range entries {
		if err == nil {
			err = e.addTo(archive)
		}
	}
	if err := errors.Join(err, archive.Close(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func (e entry) addTo(archive *zip.Writer) (err error) {
	// Lambda runs the function as another user, so everyone may read.
	mode := fs.FileMode(0o644)
	if e.executable {
		mode = 0o755
	}
	header := &zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(mode)
	if e.from != "" {
		if e.content, err = os.ReadFile(e.from); err != nil {
			return err
		}
	}
	w, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = w.Write(e.content)
	return err
}
