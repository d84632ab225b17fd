package model

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

// settings is a CREATE MODEL statement with its WITH clause understood.
type settings struct {
	decl *pipeline.Model

	missingValues bool
	output        string
	probabilities string
	classes       []string
	labels        *data.Column   // the classes in the declared type, unless that is an array
	example       []*data.Column // one row

	// For a server. A zero leaves the choice to the protocol.
	protocol      string
	layout        string
	version       string
	headers       http.Header
	timeout       time.Duration
	concurrency   int
	batchSize     int
	refusalStatus int
}

const (
	commonOptions = "MISSING_VALUES, OUTPUT, PROBABILITIES, CLASSES, EXAMPLE"
	serverOptions = "PROTOCOL, LAYOUT, VERSION, AUTHORIZATION, HEADER_<NAME>, TIMEOUT, CONCURRENCY, BATCH_SIZE, REFUSAL_STATUS"
)

func readSettings(decl *pipeline.Model) (*settings, error) {
	if len(decl.Inputs) == 0 {
		return nil, decl.Pos.Errorf("model %s has no inputs; list them after its name", decl.Name)
	}
	if !slices.Contains([]data.Kind{data.Boolean, data.Int, data.BigInt, data.Double, data.Varchar}, scalarKind(decl.Returns)) {
		return nil, decl.Pos.Errorf("model %s cannot return %s; use BOOLEAN, INT, BIGINT, DOUBLE, VARCHAR or an ARRAY of one", decl.Name, decl.Returns)
	}
	s := &settings{decl: decl, headers: http.Header{}}
	for _, name := range slices.Sorted(maps.Keys(decl.Options)) {
		option := decl.Options[name]
		known, err := s.setCommon(name, option.Value)
		if !known {
			// A file ignores what is meant for a server, so that one variable can switch URI between them.
			known, err = s.setForServer(name, option.Value)
		}
		if !known {
			err = errors.New("is not an option; a model takes URI, " + commonOptions + ", and for a server " + serverOptions)
		}
		if err != nil {
			return nil, option.Pos.Errorf("model %s: %s %w", decl.Name, name, err)
		}
	}
	return s, nil
}

func (s *settings) setCommon(name, value string) (known bool, err error) {
	switch name {
	case "MISSING_VALUES":
		if s.missingValues, err = strconv.ParseBool(value); err != nil {
			err = errors.New("must be true or false")
		}
	case "OUTPUT":
		s.output = value
	case "PROBABILITIES":
		s.probabilities = value
	case "CLASSES":
		err = s.setClasses(value)
	case "EXAMPLE":
		s.example, err = readExample(s.decl.Inputs, value)
	default:
		return false, nil
	}
	return true, err
}

func (s *settings) setForServer(name, value string) (known bool, err error) {
	switch header, isHeader := strings.CutPrefix(name, "HEADER_"); {
	case name == "PROTOCOL":
		s.protocol, err = oneOf(value, protocolJSON, protocolMLflow, protocolOIP)
	case name == "LAYOUT":
		s.layout, err = oneOf(value, layoutMatrix, layoutColumns)
	case name == "VERSION":
		s.version = value
	case name == "TIMEOUT":
		if s.timeout, err = time.ParseDuration(value); err != nil || s.timeout <= 0 {
			err = errors.New("must be a duration such as '500ms' or '30s'")
		}
	case name == "CONCURRENCY":
		s.concurrency, err = count(value, 1024)
	case name == "BATCH_SIZE":
		s.batchSize, err = count(value, 100_000)
	case name == "REFUSAL_STATUS":
		if s.refusalStatus, err = count(value, 599); err != nil || s.refusalStatus < 400 {
			err = errors.New("must be an HTTP status from 400 to 599")
		}
	case name == "AUTHORIZATION" || isHeader:
		// A token read from a file often ends in a newline.
		header, value = strings.ReplaceAll(header, "_", "-"), strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(header) || !httpguts.ValidHeaderFieldValue(value) {
			err = errors.New("is not a valid HTTP header; remove line breaks and control characters from it")
		} else if value != "" {
			s.headers.Set(header, value)
		}
	default:
		return false, nil
	}
	return true, err
}

func (s *settings) setClasses(list string) error {
	for class := range strings.SplitSeq(list, ",") {
		class = strings.TrimSpace(class)
		if class == "" || slices.Contains(s.classes, class) {
			return errors.New("must list each class once, with commas between, in the order of the model's scores")
		}
		s.classes = append(s.classes, class)
	}
	if s.decl.Returns.Kind == data.Array {
		return nil
	}
	s.labels = data.NewColumn(s.result(), len(s.classes))
	for _, class := range s.classes {
		var value any = class
		if s.decl.Returns.Kind != data.Varchar {
			value = readJSON(strings.ToLower(class))
		}
		if !appendValue(s.labels, value) {
			return fmt.Errorf("has %q, which is no %s; change the classes or RETURNS", class, s.decl.Returns)
		}
	}
	return nil
}

// result names and types the column of predictions.
func (s *settings) result() data.Field { return data.Field{Name: s.decl.Name, Type: s.decl.Returns} }

// declaration spells the statement, to stand beside what a model really takes.
func (s *settings) declaration() string {
	inputs := make([]string, len(s.decl.Inputs))
	for i, input := range s.decl.Inputs {
		inputs[i] = input.Name + " " + input.Type.String()
	}
	return fmt.Sprintf("(%s) RETURNS %s", strings.Join(inputs, ", "), s.decl.Returns)
}

func oneOf(value string, allowed ...string) (string, error) {
	if value = strings.ToLower(value); !slices.Contains(allowed, value) {
		return "", errors.New("must be '" + strings.Join(allowed, "' or '") + "'")
	}
	return value, nil
}

func count(value string, limit int) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("must be a whole number from 1 to %d", limit)
	}
	return n, nil
}

// scalarKind is the kind of a type's values, or of its elements.
func scalarKind(t data.Type) data.Kind {
	if t.Kind == data.Array {
		return t.Elem.Kind
	}
	return t.Kind
}
