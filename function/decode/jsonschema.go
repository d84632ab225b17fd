package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// jsonSchemas compiles JSON Schemas to shapes. It takes their defaults and
// Connect's logical types; whether a value is valid is for its column to say.
type jsonSchemas struct {
	documents map[string]any    // by the names of references; the root is ""
	compiled  map[string]*shape // by $ref, since they may hold themselves
}

func compileJSONSchema(root document, imports []document) (*shape, error) {
	c := jsonSchemas{documents: map[string]any{}, compiled: map[string]*shape{}}
	for _, doc := range append(slices.Clip(imports), root) {
		decoder := json.NewDecoder(strings.NewReader(doc.Schema))
		decoder.UseNumber()
		var parsed any
		if err := decoder.Decode(&parsed); err != nil {
			return nil, err
		}
		c.documents[doc.name] = parsed
	}
	return c.follow("", "#", 0)
}

// resolve returns the schema that a $ref leads to, and its document. One that
// the registry did not supply is never fetched, and adds nothing.
func (c *jsonSchemas) resolve(from, target string) (document string, node any) {
	document, pointer, _ := strings.Cut(target, "#")
	if document == "" {
		document = from
	}
	node = c.documents[document]
	for _, step := range strings.Split(pointer, "/")[1:] {
		switch parent := node.(type) {
		case map[string]any:
			node = parent[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		case []any:
			node = nil
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent) {
				node = parent[i]
			}
		default:
			node = nil
		}
	}
	if pointer != "" && pointer[0] != '/' { // an anchor
		node = nil
	}
	return document, node
}

func (c *jsonSchemas) follow(from, target string, depth int) (*shape, error) {
	document, node := c.resolve(from, target)
	_, pointer, _ := strings.Cut(target, "#")
	key := document + "#" + pointer
	if known, ok := c.compiled[key]; ok {
		return known, nil
	}
	s := new(shape)
	c.compiled[key] = s
	err := c.fill(s, document, node, depth)
	c.compiled[key] = s.orNil()
	return s.orNil(), err
}

func (c *jsonSchemas) compile(document string, node any, depth int) (*shape, error) {
	if keywords, _ := node.(map[string]any); keywords["$ref"] != nil && keywords["properties"] == nil {
		return c.follow(document, fmt.Sprint(keywords["$ref"]), depth+1)
	}
	if only, ok := onlyBranch(node); ok {
		return c.compile(document, only, depth+1)
	}
	s := new(shape)
	err := c.fill(s, document, node, depth)
	return s.orNil(), err
}

func (c *jsonSchemas) fill(s *shape, document string, node any, depth int) (err error) {
	keywords, ok := node.(map[string]any)
	if !ok {
		return nil
	}
	if depth > 10*maxDepth {
		return errors.New("it is nested too deeply")
	}
	if err := s.setConnectType(keywords); err != nil {
		return err
	}
	properties, _ := keywords["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		of, err := c.compile(document, properties[name], depth+1)
		if err != nil {
			return err
		}
		fallback, err := json.Marshal(defaultOf(properties[name]))
		if err != nil {
			return err
		}
		s.addField(name, of, fallback)
	}
	each := keywords["items"]
	if each == nil && properties == nil {
		each = keywords["additionalProperties"]
	}
	if s.each, err = c.compile(document, each, depth+1); err != nil {
		return err
	}

	parts, _ := keywords["allOf"].([]any)
	if target, ok := keywords["$ref"]; ok {
		parts = append(slices.Clip(parts), map[string]any{"$ref": target})
	}
	if only, ok := onlyBranch(node); ok {
		parts = append(slices.Clip(parts), only)
	}
	for _, part := range parts {
		other, err := c.compile(document, part, depth+1)
		if err != nil {
			return err
		}
		s.merge(other)
	}
	return nil
}

// onlyBranch returns the one choice of a oneOf or anyOf that is not null, which is how an optional value is written.
func onlyBranch(node any) (any, bool) {
	keywords, _ := node.(map[string]any)
	branches, ok := keywords["oneOf"].([]any)
	if !ok {
		branches, _ = keywords["anyOf"].([]any)
	}
	branches = slices.DeleteFunc(slices.Clone(branches), func(branch any) bool {
		keywords, _ := branch.(map[string]any)
		name, _ := keywords["type"].(string)
		return name == "null"
	})
	if len(branches) != 1 {
		return nil, false
	}
	return branches[0], true
}

func defaultOf(node any) any {
	if keywords, _ := node.(map[string]any); keywords["default"] != nil {
		return keywords["default"]
	}
	if only, ok := onlyBranch(node); ok {
		return defaultOf(only)
	}
	return nil
}

// setConnectType reads what Confluent's JsonSchemaConverter adds to a schema.
func (s *shape) setConnectType(keywords map[string]any) (err error) {
	title, _ := keywords["title"].(string)
	if s.meaning = connectMeaning(title); s.meaning == unscaled {
		parameters, _ := keywords["connect.parameters"].(map[string]any)
		s.scale, err = connectParameters{json.Number(fmt.Sprint(parameters["scale"]))}.scale()
	} else if name, _ := keywords["connect.type"].(string); name == "bytes" {
		s.meaning = encoded
	}
	return err
}

// merge adds what another shape knows and this one does not.
func (s *shape) merge(other *shape) {
	if other == nil {
		return
	}
	if s.meaning == plain {
		s.meaning, s.scale = other.meaning, other.scale
	}
	if s.each == nil {
		s.each = other.each
	}
	for _, name := range slices.Sorted(maps.Keys(other.fields)) {
		var fallback []byte
		if i := other.fields[name].fallback; i >= 0 {
			fallback = other.defaults[i].json
		}
		s.addField(name, other.fields[name].shape, fallback)
	}
}
