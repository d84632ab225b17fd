package msk

import (
	"regexp"

	"github.com/go-faster/jx"
)

var partitionName = regexp.MustCompile(`.-\d+$`)

// Is reports whether a JSON value has the shape of a Kafka event, well formed or
// not, as opposed to a record that happens to have a field called records.
func Is(value []byte) bool {
	json := jx.DecodeBytes(value)
	members, err := json.ObjIter()
	for err == nil && members.Next() {
		switch name := string(members.Key()); {
		case name == "eventSource" && json.Next() == jx.String:
			source, _ := json.StrBytes()
			return isKafka(source)
		case name == "records" && json.Next() == jx.Object:
			partitions, err := json.ObjIter()
			return err == nil && (!partitions.Next() || partitionName.Match(partitions.Key()))
		}
		err = json.Skip()
	}
	return false
}

func isKafka(source []byte) bool {
	return string(source) == "aws:kafka" || string(source) == "SelfManagedKafka"
}
