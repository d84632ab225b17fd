// Package bundle packs a pipeline for Lambda: the bootstrap program, the
// pipeline file, its models and ONNX Runtime.
package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-ml/sluice/function/model"
	"github.com/sluice-ml/sluice/function/pipeline"
	"github.com/sluice-ml/sluice/local/stack"
	"github.com/sluice-ml/sluice/runtime/config"
	"github.com/sluice-ml/sluice/runtime/lambda"
)

// Options says what to pack.
type Options struct {
	config.Settings `embed:""`

	Group     string   `env:"SLUICE_GROUP" help:"What the triggers' groups begin with (default sluice-<name>)."`
	Bootstrap string   `default:"bin/bootstrap" help:"The Lambda program."`
	Include   []string `sep:"none" placeholder:"FILE" help:"A further file to put beside the pipeline, such as a certificate."`
	Zip       string   `default:"dist/lambda.zip" help:"Where to write the package."`
}

// Bundle describes a written package.
type Bundle struct {
	// Parameters are those of the template that follow from the pipeline, as NAME=VALUE.
	Parameters []string

	// Notes tell the user what the function will need.
	Notes []string
}

// Write checks a pipeline and writes its package.
func Write(ctx context.Context, options Options) (*Bundle, error) {
	if err := checkRuns(options.Bootstrap); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(options.Pipeline)
	if err != nil {
		return nil, fmt.Errorf("%w: name the pipeline file, as in `make lambda PIPELINE=pipeline.sql`", err)
	}
	variables := map[string]string{}
	p, err := pipeline.Parse(options.Pipeline, text, func(name string) (string, bool) {
		value, set := os.LookupEnv(name)
		if set {
			variables[name] = value
		}
		return value, set
	})
	if err != nil {
		return nil, err
	}
	if err := lambda.CheckSources(p); err != nil {
		return nil, err
	}
	if options.ONNXRuntime == "" && len(p.Models) > 0 {
		if options.ONNXRuntime, err = stack.ONNXRuntime(ctx, nil); err != nil {
			return nil, err
		}
	}
	options.Database = ""
	app, err := config.Build(ctx, options.Settings, config.WithPipeline(p))
	if err != nil {
		return nil, err
	}
	defer app.Close()

	k := packer{Options: options, app: app, manifest: lambda.Manifest{Models: map[string]string{}, Variables: map[string]string{}}}
	k.entries = []entry{{name: lambda.BootstrapFile, from: options.Bootstrap, executable: true}, {name: lambda.PipelineFile, content: text}}
	for _, file := range options.Include {
		k.entries = append(k.entries, entry{name: filepath.Base(file), from: file})
	}
	if err := k.addModels(); err != nil {
		return nil, err
	}
	if err := k.addManifest(variables); err != nil {
		return nil, err
	}
	if err := k.describeTriggers(); err != nil {
		return nil, err
	}
	return &k.Bundle, writeZip(options.Zip, k.entries)
}

type packer struct {
	Options
	Bundle
	app      *config.App
	manifest lambda.Manifest
	entries  []entry
}

// addModels gives each model file a folder, as it may lie anywhere and have its weights beside it.
func (k *packer) addModels() error {
	for _, declared := range k.app.Pipeline.Models {
		files := model.Files(k.app.Models[declared.Name])
		if len(files) == 0 {
			continue // a server, which may be within the function's reach alone
		}
		folder := path.Join("models", strconv.Itoa(len(k.manifest.Models)+1))
		if packed, found := k.manifest.Models[declared.URI]; found {
			folder = path.Dir(packed)
		}
		k.manifest.Models[declared.URI] = path.Join(folder, filepath.Base(files[0]))
		for _, file := range files {
			name, err := filepath.Rel(filepath.Dir(files[0]), file)
			if err != nil {
				return err
			}
			if name = path.Join(folder, name); !slices.ContainsFunc(k.entries, func(e entry) bool { return e.name == name }) {
				k.entries = append(k.entries, entry{name: name, from: file})
			}
		}
	}
	if len(k.manifest.Models) == 0 {
		return nil
	}
	k.entries = append(k.entries, entry{name: lambda.ONNXRuntimeFile, from: k.ONNXRuntime, executable: true})
	for _, notice := range []string{"LICENSE", "ThirdPartyNotices.txt"} {
		from := filepath.Join(filepath.Dir(k.ONNXRuntime), notice)
		if _, err := os.Stat(from); err == nil {
			k.entries = append(k.entries, entry{name: path.Join("licenses", "onnxruntime", notice), from: from})
		}
	}
	return checkRuns(k.ONNXRuntime)
}

// addManifest packs a variable only if it spells a topic or a model file, which
// are no secret. Any other may be a token, and whoever can read the function can read its package.
func (k *packer) addManifest(variables map[string]string) error {
	public := strings.Join(slices.AppendSeq(slices.Clone(k.app.Function.Topics()), maps.Keys(k.manifest.Models)), ",")
	private := func(part string) bool { return !strings.Contains(public, strings.TrimSpace(part)) }
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if slices.ContainsFunc(strings.Split(variables[name], ","), private) {
			k.manifest.Required = append(k.manifest.Required, name)
		} else {
			k.manifest.Variables[name] = variables[name]
		}
	}
	if k.Registry != "" {
		k.manifest.Required = append(k.manifest.Required, "SLUICE_SCHEMA_REGISTRY")
	}
	if k.Name != "" {
		k.manifest.Variables["SLUICE_NAME"] = k.Name
	}
	if len(k.manifest.Required) > 0 {
		k.Notes = append(k.Notes, "Not packed, as they may be secret: "+strings.Join(k.manifest.Required, ", ")+
			". The function will not start without them: put them in the secret that EnvSecretArn names.")
	}
	content, err := json.MarshalIndent(k.manifest, "", "  ")
	k.entries = append(k.entries, entry{name: lambda.ManifestFile, content: content})
	return err
}

var (
	legalGroup      = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
	notAlphanumeric = regexp.MustCompile(`[^a-zA-Z0-9]`)
)

// Lambda bounds GROUP-TOPIC, and IAM the name of the policy for a topic.
const maxGroup, maxTopic = 200, 120

func (k *packer) describeTriggers() error {
	group, topics := cmp.Or(k.Group, "sluice-"+k.app.Name), k.app.Function.Topics()
	if !legalGroup.MatchString(group) {
		return fmt.Errorf("a trigger's group cannot begin with %q: set SLUICE_GROUP to letters, digits and . _ -", group)
	}
	triggers := map[string]string{}
	for _, topic := range topics {
		if len(topic) > maxTopic || len(group+"-"+topic) > maxGroup {
			return fmt.Errorf("%s-%s is too long for a trigger: a topic may have %d characters, and with SLUICE_GROUP %d", group, topic, maxTopic, maxGroup)
		}
		id := notAlphanumeric.ReplaceAllString(topic, "")
		if other, taken := triggers[id]; taken {
			return fmt.Errorf("the template names a trigger by its topic's letters and digits, and %s and %s have the same: read them with two pipelines", other, topic)
		}
		triggers[id] = topic
	}
	ticks := "DISABLED"
	if k.app.Function.NeedsTicks() {
		ticks = "ENABLED"
		for _, source := range k.app.Pipeline.Sources {
			if source.Partitions == 0 && len(source.Key) == 0 {
				k.Notes = append(k.Notes, fmt.Sprintf("Lambda does not say how many partitions a topic has. Give %s the option PARTITIONS = n, "+
					"or its first windows stay open for an IDLE_TIMEOUT.", source.Name))
			}
		}
	}
	k.Parameters = []string{"Group=" + group, "Topics=" + strings.Join(topics, ","), "Ticks=" + ticks}
	return nil
}
