package model

import "os"

// stamps holds what was known of each file just before it was read; nil for a missing one.
type stamps map[string]os.FileInfo

func (s stamps) read(path string) ([]byte, error) {
	s[path], _ = os.Stat(path) // ReadFile says what is wrong
	return os.ReadFile(path)
}

func (s stamps) changed() bool {
	for path, then := range s {
		if now, _ := os.Stat(path); !same(now, then) {
			return true
		}
	}
	return false
}

// sharedWith returns a file that both have read in the same state, or "".
func (s stamps) sharedWith(other stamps) string {
	for path, stamp := range s {
		if same(stamp, other[path]) {
			return path
		}
	}
	return ""
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
