package pipeline

import (
	"strings"
)

// Suggest ends an error about an unknown name: with the known one that it most
// resembles, or else with all of them.
func Suggest(name string, known []string) string {
	if match := closest(name, known); match != "" {
		return "did you mean " + match + "?"
	}
	if len(known) == 0 {
		return "declare it earlier in the file"
	}
	return "use one of " + strings.Join(known, ", ")
}

// closest returns the known name that is within a typing mistake or two, or "".
func closest(name string, known []string) string {
	if len(name) > maxNameLength {
		return ""
	}
	best, least := "", min(3, len(name)/3+1)+1
	for _, candidate := range known {
		a, b := strings.ToLower(name), strings.ToLower(candidate)
		distance := editDistance(a, b)
		if len(a) >= 3 && (strings.HasSuffix(b, "_"+a) || strings.HasPrefix(b, a+"_")) {
			distance = min(distance, 2) // TOPIC for KAFKA_TOPIC
		}
		if distance < least && distance < len(b) {
			best, least = candidate, distance
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
