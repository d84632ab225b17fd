package draft

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/pipeline"
)

// maxNameLength is PostgreSQL's.
const maxNameLength = 63

// keywords cannot name a column without quotes, in PostgreSQL or in the pipeline file.
const keywords = `all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
	column concurrently constraint create cross current_catalog current_date current_role current_schema current_time
	current_timestamp current_user default deferrable desc distinct do else emit end except exclude false fetch for foreign freeze from
	full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit localtime
	localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references returning right select
	session_user similar some symmetric system_user table tablesample then to trailing true union unique user using values variadic
	verbose when where window windowend windowstart with within`

var (
	bareName  = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// identifier spells a name, in quotes only where they are needed.
func identifier(name string) string {
	if bareName.MatchString(name) && !slices.Contains(strings.Fields(keywords), name) {
		return name
	}
	return pipeline.Quote(name)
}

// literal spells a value of WITH, in which ${ would begin a variable.
func literal(text string) string {
	return "'" + strings.NewReplacer("'", "''", "${", "$${").Replace(text) + "'"
}

// NameFrom makes a short name from a topic's or a file's.
func NameFrom(text, fallback string) string {
	const room = len("_prediction")
	name := notInName.ReplaceAllString(strings.ToLower(text), "_")
	name = strings.Trim(name[max(0, len(name)-maxNameLength+room+len(fallback)+1):], "_")
	if identifier(name) != name || strings.HasPrefix(name+"_", pipeline.ReservedPrefix) || strings.HasPrefix(name, "pg_") {
		return strings.TrimSuffix(fallback+"_"+name, "_")
	}
	return name
}

// unused returns the name, lengthened until it is none of those taken.
func unused(name string, taken ...string) string {
	for slices.Contains(taken, name) {
		name += "_2"
	}
	return name
}
