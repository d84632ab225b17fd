package bundle

import (
	"debug/elf"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// checkRuns reports why a program or a library would not load on provided.al2023.
func checkRuns(path string) error {
	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("%s is not built for Linux (%w): run `make lambda` on x86-64 Linux, as in a Debian 12 container", path, err)
	}
	defer file.Close()
	if file.Machine != elf.EM_X86_64 {
		return fmt.Errorf("%s is built for %s, but the function runs on x86-64: run `make lambda` on x86-64 Linux", path, file.Machine)
	}
	if file.SectionByType(elf.SHT_GNU_VERNEED) == nil { // static
		return nil
	}
	libraries, err := file.ImportedLibraries()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	needs, err := file.DynamicVersionNeeds()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var versions []string
	for _, library := range needs {
		for _, need := range library.Needs {
			versions = append(versions, need.Dep)
		}
	}
	if lacking := firstLacking(libraries, versions); lacking != "" {
		return fmt.Errorf("%s needs %s, which Lambda's provided.al2023 lacks: build it on Debian 12 or Amazon Linux 2023", path, lacking)
	}
	return nil
}

// firstLacking returns a library or a symbol version that Amazon Linux 2023,
// with glibc 2.34 and the libraries of GCC 11, does not have.
func firstLacking(libraries, versions []string) string {
	present := []string{
		"ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libgcc_s.so.1", "libm.so.6",
		"libpthread.so.0", "libresolv.so.2", "librt.so.1", "libstdc++.so.6",
	}
	for _, library := range libraries {
		if !slices.Contains(present, library) {
			return library
		}
	}
	newest := map[string][]int{"GLIBC": {2, 34}, "GLIBCXX": {3, 4, 29}, "CXXABI": {1, 3, 13}, "GCC": {7, 0, 0}}
	for _, version := range versions {
		family, number, _ := strings.Cut(version, "_")
		var parts []int
		for part := range strings.SplitSeq(number, ".") {
			n, err := strconv.Atoi(part)
			if err != nil && family == "GLIBC" { // a feature, such as GLIBC_ABI_DT_RELR of 2.36
				return version
			}
			parts = append(parts, n)
		}
		if limit, known := newest[family]; known && slices.Compare(parts, limit) > 0 {
			return version
		}
	}
	return ""
}
