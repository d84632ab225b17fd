package server

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/runtime/config"
)

var serverURI = regexp.MustCompile(`(?i)^https?:`)

func (s *Server) lookUp(name string) (string, bool) {
	value, shared := s.options.Variables[name]
	return value, shared
}

// modelsOfFile lists the URIs in the server's own pipeline file, if it has one that can be read.
func (s *Server) modelsOfFile() (uris []string) {
	text, _ := os.ReadFile(s.options.Settings.Pipeline) // Seed reports what is wrong with it
	if p, err := pipeline.Parse("", text, s.lookUp); err == nil {
		for _, model := range p.Models {
			uris = append(uris, model.URI)
		}
	}
	return uris
}

// assemble is the one place where statements become a pipeline, whether they
// come from a client or from the database, which a client's SQL can write. They
// see no environment, and no file outside the models' folder that the server's own
// pipeline file does not name.
func (s *Server) assemble(statements script) (*pipeline.Pipeline, error) {
	p, err := pipeline.Assemble(statements, s.lookUp)
	if err != nil {
		return nil, err
	}
	for _, model := range p.Models {
		path := strings.TrimPrefix(strings.TrimPrefix(model.URI, "file://"), s.models+string(filepath.Separator))
		if !serverURI.MatchString(model.URI) && !filepath.IsLocal(path) && !slices.Contains(s.ownModels, model.URI) {
			return nil, model.Pos.Errorf("a model's file must be inside the folder of the server's pipeline file, or be named in that file; give a path from there")
		}
	}
	return p, nil
}

// unnamed is the pipeline's name until a statement writes a table.
const unnamed = pipeline.ReservedPrefix + "unnamed"

// build opens a pipeline's models, under the name that the catalog gives it.
func (s *Server) build(ctx context.Context, name string, p *pipeline.Pipeline, options ...config.Option) (*config.App, error) {
	settings := s.options.Settings
	settings.Name = cmp.Or(name, unnamed)
	return config.Build(ctx, settings, append(options, config.WithPipeline(p), config.WithPool(s.pool), config.WithLogger(s.options.Log))...)
}

var variable = regexp.MustCompile(`(?:^|[^$])\$\{(\w+)(:-)?`)

// eachUnshared calls found for each variable that statements name and the server does not share.
func (s *Server) eachUnshared(statements script, found func(at pipeline.Position, name string, hasDefault bool) error) error {
	for _, statement := range statements {
		tokens := pipeline.Expr(statement.Tokens)
		with := tokens.Find("with", "(")
		if with < 0 || statement.Kind == pipeline.Plain {
			continue
		}
		for _, token := range tokens.Inside(with + 1) {
			for _, match := range variable.FindAllStringSubmatch(token.Value, -1) {
				if _, shared := s.options.Variables[match[1]]; !shared {
					if err := found(token.Pos, match[1], match[2] != ""); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

// checkVariables says where a statement may mean something else to `sluice run`.
// What it says is the same whether or not the variable is set.
func (s *Server) checkVariables(statements script) (warnings []string, err error) {
	err = s.eachUnshared(statements, func(at pipeline.Position, name string, hasDefault bool) error {
		if !hasDefault {
			return at.Errorf("the server does not share the variable %s; write the value, or start it with --share %[1]s", name)
		}
		warnings = append(warnings, "the server does not share the variable "+name+", so its default applies")
		return nil
	})
	return warnings, err
}
