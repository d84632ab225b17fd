// Package registry stands in for a Confluent schema registry in tests and
// benchmarks, and writes the tutorial's records in the formats besides JSON.
//
// It stores schemas as they are given. It checks neither them nor their compatibility.
package registry

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"

	"github.com/google/uuid"
)

// Schema is a schema as the registry's API spells it.
type Schema struct {
	Type       string      `json:"schemaType,omitempty"` // AVRO if empty
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// Reference names a version of another subject.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Entry is a registered schema.
type Entry struct {
	Schema
	Subject string    `json:"subject"`
	Version int       `json:"version"`
	ID      int       `json:"id"`
	GUID    uuid.UUID `json:"guid"`
}

// Frame puts the magic byte and the entry's id before a payload.
func (e Entry) Frame(payload []byte) []byte {
	return append([]byte{0, byte(e.ID >> 24), byte(e.ID >> 16), byte(e.ID >> 8), byte(e.ID)}, payload...)
}

// Server is a registry on loopback. Close ends it.
type Server struct {
	*httptest.Server

	mu        sync.Mutex
	entries   []Entry
	requests  int
	intercept http.HandlerFunc
}

// Start returns an empty registry.
func Start() *Server {
	s := new(Server)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/types", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, []string{"AVRO", "JSON", "PROTOBUF"})
	})
	mux.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, r *http.Request) {
		s.find(w, schemaNotFound, func(e Entry) bool { return strconv.Itoa(e.ID) == r.PathValue("id") })
	})
	mux.HandleFunc("GET /schemas/guids/{guid}", func(w http.ResponseWriter, r *http.Request) {
		s.find(w, schemaNotFound, func(e Entry) bool { return e.GUID.String() == r.PathValue("guid") })
	})
	mux.HandleFunc("GET /subjects/{subject}/versions/{version}", func(w http.ResponseWriter, r *http.Request) {
		s.find(w, versionNotFound, func(e Entry) bool {
			return e.Subject == r.PathValue("subject") && slices.Contains([]string{"latest", strconv.Itoa(e.Version)}, r.PathValue("version"))
		})
	})
	mux.HandleFunc("POST /subjects/{subject}", withSchema(func(w http.ResponseWriter, subject string, schema Schema) {
		s.find(w, schemaNotFound, func(e Entry) bool { return e.Subject == subject && e.Text == schema.Text })
	}))
	mux.HandleFunc("POST /subjects/{subject}/versions", withSchema(func(w http.ResponseWriter, subject string, schema Schema) {
		reply(w, http.StatusOK, s.Register(subject, schema))
	}))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, http.StatusNotFound) })

	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests++
		handle := s.intercept
		s.mu.Unlock()
		if handle == nil {
			handle = mux.ServeHTTP
		}
		handle(w, r)
	}))
	return s
}

// Register adds a version to a subject, unless it has that schema already.
func (s *Server) Register(subject string, schema Schema) Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := Entry{Schema: schema, Subject: subject, Version: 1, ID: len(s.entries) + 1, GUID: uuid.New()}
	for _, e := range s.entries {
		if e.Subject != subject {
			continue
		}
		if e.Text == schema.Text && cmp.Or(e.Type, "AVRO") == cmp.Or(schema.Type, "AVRO") {
			return e
		}
		added.Version++
	}
	s.entries = append(s.entries, added)
	return added
}

// Intercept has a handler answer every request, as in an outage. Nil ends that.
func (s *Server) Intercept(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = handler
}

// Requests returns how many requests have come.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// The registry's own error codes.
const (
	versionNotFound = 40402
	schemaNotFound  = 40403
)

// find answers with the latest entry that matches.
func (s *Server) find(w http.ResponseWriter, missing int, matches func(Entry) bool) {
	s.mu.Lock()
	entries := s.entries
	s.mu.Unlock()
	for _, e := range slices.Backward(entries) {
		if matches(e) {
			reply(w, http.StatusOK, e)
			return
		}
	}
	refuse(w, http.StatusNotFound, missing)
}

func withSchema(handle func(w http.ResponseWriter, subject string, schema Schema)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var schema Schema
		if err := json.NewDecoder(r.Body).Decode(&schema); err != nil {
			refuse(w, http.StatusBadRequest, http.StatusBadRequest)
			return
		}
		handle(w, r.PathValue("subject"), schema)
	}
}

func refuse(w http.ResponseWriter, status, code int) {
	reply(w, status, map[string]any{"error_code": code, "message": http.StatusText(status)})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
