package decode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sluice-ml/sluice/function/data"
	"github.com/sluice-ml/sluice/function/pipeline"
)

const (
	registrySetting = "--schema-registry (SLUICE_SCHEMA_REGISTRY)"
	registryTimeout = 10 * time.Second

	// The bounds of a registry's cache.
	maxSchemas     = 1000
	maxSchemaBytes = 4 * maxReplyBytes
)

// Registry is a client of a Confluent-compatible schema registry. It is safe for concurrent use.
type Registry struct {
	base   string // without credentials, so that any error may show it
	user   *url.Userinfo
	client *http.Client

	mu      sync.Mutex
	schemas map[schemaID]*schema // an id's schema never changes
	size    int
}

// schema is a registered schema, compiled.
type schema struct {
	format   pipeline.Format
	avro     *avroType
	messages []*protoMessage
	shape    *shape

	unusable error // why it did not compile
	size     int   // of its text
}

// document is a schema as the registry sends it.
type document struct {
	SchemaType string
	Schema     string
	References []reference

	name string // by which another refers to it
}

type reference struct {
	Name, Subject string
	Version       int
}

// NewRegistry returns the registry at a URL, which may hold a user and password. It makes no request.
func NewRegistry(address string) (*Registry, error) {
	u, err := url.Parse(address)
	// An unescaped / ? or # would leave part of a password where errors show it.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" ||
		strings.Contains(u.Path, "@") {
		return nil, data.Permanentf("%s is not a URL such as https://user:password@host:8081: "+
			"correct it, and percent-encode any / ? # or %% in the password", registrySetting)
	}
	g := &Registry{user: u.User, schemas: map[schemaID]*schema{}}
	u.User = nil
	g.base = strings.TrimSuffix(u.String(), "/")
	g.client = &http.Client{
		Timeout:       registryTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // only the configured server is called
	}
	return g, nil
}

// Check asks the registry a question, to learn that it is up and accepts the credentials.
func (g *Registry) Check(ctx context.Context) error {
	return g.get(ctx, "/schemas/types", new([]string))
}

var errNoSchema = errors.New("no such schema")

// schema returns an id's schema. Its error is an outage, unless the id is unknown or the schema unusable.
func (g *Registry) schema(ctx context.Context, id schemaID) (*schema, error) {
	g.mu.Lock()
	s := g.schemas[id]
	g.mu.Unlock()
	if s != nil {
		return s, s.unusable
	}

	path := "/schemas/ids/"
	if id != (schemaID{number: id.number}) {
		path = "/schemas/guids/"
	}
	var root document
	if err := g.getDocument(ctx, path+id.String(), &root); errors.Is(err, errNoSchema) {
		return nil, fmt.Errorf("the record names schema %s, which the registry does not have: "+
			"check that %s is the producer's registry", id, registrySetting)
	} else if err != nil {
		return nil, outage{err}
	}
	var imports []document
	err := g.gather(ctx, root.References, map[reference]bool{}, &imports)
	if IsOutage(err) {
		return nil, err
	}
	if s = new(schema); err == nil {
		err = s.compile(ctx, root, imports)
	}
	if ctx.Err() != nil {
		return nil, outage{ctx.Err()}
	}
	if err != nil {
		s.unusable = fmt.Errorf("the record's schema %s cannot be used (%s): have its producer register a corrected one", id, printable(err))
	}
	g.remember(id, s)
	return s, s.unusable
}

// gather fetches references, each after those that it needs.
func (g *Registry) gather(ctx context.Context, references []reference, seen map[reference]bool, into *[]document) error {
	for _, next := range references {
		if seen[next] {
			continue
		}
		if seen[next] = true; len(seen) > maxReferences {
			return fmt.Errorf("it draws in more than %d schemas, which is the limit", maxReferences)
		}
		doc := document{name: next.Name}
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(next.Subject), next.Version)
		if err := g.getDocument(ctx, path, &doc); err != nil {
			return outage{err}
		}
		if err := g.gather(ctx, doc.References, seen, into); err != nil {
			return err
		}
		if *into = append(*into, doc); textSize(*into) > maxReplyBytes {
			return fmt.Errorf("its references come to over %d MiB, which is the limit", maxReplyBytes>>20)
		}
	}
	return nil
}

func textSize(documents []document) (size int) {
	for _, doc := range documents {
		size += len(doc.Schema)
	}
	return size
}

func (s *schema) compile(ctx context.Context, root document, imports []document) (err error) {
	s.size = len(root.Schema) + textSize(imports)
	switch s.format = pipeline.Format(root.SchemaType); s.format {
	case "", pipeline.Avro:
		s.format = pipeline.Avro
		s.avro, err = compileAvro(root, imports)
	case pipeline.Protobuf:
		s.messages, err = compileProtobuf(ctx, root, imports)
	case pipeline.JSON:
		s.shape, err = compileJSONSchema(root, imports)
	default:
		err = fmt.Errorf("its type is %s, not AVRO, PROTOBUF or JSON", quote([]byte(root.SchemaType)))
	}
	return err
}

// remember caches a schema, and drops others at random to make room.
func (g *Registry) remember(id schemaID, s *schema) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.schemas[id] != nil {
		return
	}
	for other, dropped := range g.schemas {
		if len(g.schemas) < maxSchemas && g.size+s.size <= maxSchemaBytes {
			break
		}
		delete(g.schemas, other)
		g.size -= dropped.size
	}
	g.schemas[id] = s
	g.size += s.size
}

func (g *Registry) getDocument(ctx context.Context, path string, doc *document) error {
	err := g.get(ctx, path, doc)
	if err == nil && doc.Schema == "" {
		return fmt.Errorf("the schema registry's answer to %s%s holds no schema: check %s", g.base, path, registrySetting)
	}
	return err
}

// get reads a reply into answer. No error repeats a reply's body, which could echo the credentials.
func (g *Registry) get(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.base+path, nil)
	if err != nil {
		return fmt.Errorf("ask the schema registry: %w", err)
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if g.user != nil {
		password, _ := g.user.Password()
		request.SetBasicAuth(g.user.Username(), password)
	}
	response, err := g.client.Do(request)
	if err != nil {
		return fmt.Errorf("the schema registry does not answer: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if err != nil {
		return fmt.Errorf("read the schema registry's answer to %s: %w", request.URL, err)
	}

	// A proxy's 404 says nothing about the schema; only the registry's own code does.
	const schemaNotFound = 40403
	var refusal struct {
		Code int `json:"error_code"`
	}
	switch status := response.StatusCode; {
	case len(body) > maxReplyBytes:
		return fmt.Errorf("the schema registry's answer to %s is over %d MiB, which is the limit: check %s",
			request.URL, maxReplyBytes>>20, registrySetting)
	case status == http.StatusOK && json.Unmarshal(body, answer) == nil:
		return nil
	case status == http.StatusOK:
		return fmt.Errorf("the answer to %s is not a schema registry's: check %s", request.URL, registrySetting)
	case status == http.StatusNotFound && json.Unmarshal(body, &refusal) == nil && refusal.Code == schemaNotFound:
		return fmt.Errorf("the schema registry answers %s with: %w", request.URL, errNoSchema)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("the schema registry answers %s with HTTP %d: check the user and password in %s", request.URL, status, registrySetting)
	default:
		return fmt.Errorf("the schema registry answers %s with HTTP %d: if that lasts, check it and %s", request.URL, status, registrySetting)
	}
}
