package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// The types of statements. Each ends in the version of its format.
const (
	statementType  = "https://in-toto.io/Statement/v1"
	provenanceType = "https://slsa.dev/provenance/v1"
	ownTypes       = "https://github.com/ingot-ci/ingot/"
	buildType      = ownTypes + "job/v1"
)

// Statement is an in-toto statement.
type Statement[P any] struct {
	Type          string     `json:"_type"`
	Subject       []Resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     P          `json:"predicate"`
}

// Resource is in-toto's ResourceDescriptor.
type Resource struct {
	Name        string            `json:"name,omitempty"`
	URI         string            `json:"uri,omitempty"`
	Digest      map[string]string `json:"digest,omitempty"`
	MediaType   string            `json:"mediaType,omitempty"`
	Annotations Traits            `json:"annotations,omitzero"`
}

// Describe returns the resource with a name and a digest.
func Describe(name string, d digest.Digest) Resource {
	algorithm, hex, _ := strings.Cut(string(d), ":")
	return Resource{Name: name, Digest: map[string]string{algorithm: hex}}
}

func describeAll(subjects []Subject) (resources []Resource) {
	for _, subject := range subjects {
		resource := Describe(subject.Name, subject.Digest)
		resource.Annotations = subject.Traits
		resources = append(resources, resource)
	}
	return resources
}

// Payload returns the bytes that are signed. Their digest is the statement's identity.
func Payload[P any](predicateType string, subjects []Resource, predicate P) ([]byte, error) {
	return json.Marshal(Statement[P]{
		Type:          statementType,
		Subject:       subjects,
		PredicateType: predicateType,
		Predicate:     predicate,
	})
}

// parseStatement reads a statement that must have a type of predicate.
func parseStatement[P any](payload []byte, predicateType string) (Statement[P], error) {
	var statement Statement[P]
	err := json.Unmarshal(payload, &statement)

	// A statement of another type may well have fields of other JSON types. Its type then explains more than
	// the error does.
	_, hasMistypedField := errors.AsType[*json.UnmarshalTypeError](err)
	if err == nil || hasMistypedField {
		if statement.Type != statementType {
			return statement, fmt.Errorf("is no in-toto statement of version 1, but of the type %.100q", statement.Type)
		}
		if statement.PredicateType != predicateType {
			return statement, wrongType(statement.PredicateType, predicateType)
		}
	}
	if err != nil {
		return statement, fmt.Errorf("holds a malformed statement: %w", err)
	}
	return statement, nil
}

// wrongType returns the error for a type that is not the wanted one. If only the version at its end differs, the
// type comes from a newer release.
func wrongType(got, want string) error {
	if strings.HasPrefix(got, strings.TrimSuffix(want, "1")) {
		return fmt.Errorf("is of the type %.100q, which needs a newer ingot", got)
	}
	return fmt.Errorf("is a statement of the type %.100q, and not %s", got, want)
}

// provenance is the predicate of SLSA provenance. Ingot reads only its parameters. ResolvedDependencies repeats
// parts of them, for other tools.
type provenance struct {
	BuildDefinition struct {
		BuildType          string `json:"buildType"`
		ExternalParameters struct {
			Job string `json:"job"`
			Request
		} `json:"externalParameters"`
		InternalParameters   Setup      `json:"internalParameters"`
		ResolvedDependencies []Resource `json:"resolvedDependencies"`
	} `json:"buildDefinition"`
	RunDetails struct {
		Builder struct {
			ID      string            `json:"id"`
			Version map[string]string `json:"version"`
		} `json:"builder"`
		Metadata struct {
			InvocationID string    `json:"invocationId"`
			StartedOn    time.Time `json:"startedOn"`
			FinishedOn   time.Time `json:"finishedOn"`
		} `json:"metadata"`
		Outcome Outcome `json:"ingot_outcome"`
	} `json:"runDetails"`
}

// Payload returns the execution as SLSA provenance.
func (e *Execution) Payload() ([]byte, error) {
	var p provenance
	definition := &p.BuildDefinition
	details := &p.RunDetails
	definition.BuildType = buildType
	definition.InternalParameters = e.Setup
	definition.ResolvedDependencies = e.dependencies()
	definition.ExternalParameters.Job = e.Name
	definition.ExternalParameters.Request = e.Request
	details.Builder.ID = fmt.Sprintf("urn:ingot:runner:%s:%s", e.Runner.Executor, e.Runner.Key)
	details.Builder.Version = map[string]string{
		"ingot":    e.Runner.Ingot,
		"buildkit": e.Runner.BuildKit,
		"runc":     e.Runner.Runtime,
	}
	maps.DeleteFunc(details.Builder.Version, func(_, version string) bool { return version == "" })
	details.Metadata.InvocationID = e.Run + "/" + e.Name
	details.Metadata.StartedOn = e.Started
	details.Metadata.FinishedOn = e.Finished
	details.Outcome = e.Outcome
	subjects := e.Subjects
	if len(subjects) == 0 {
		subjects = []Subject{{Name: "_", Digest: digest.Digest(e.Key), Traits: Traits{Kind: kindKey}}}
	}
	return Payload(provenanceType, describeAll(subjects), p)
}

// dependencies lists all that the execution has used, in SLSA's form.
func (e *Execution) dependencies() []Resource {
	var all []Resource
	if e.Source.Commit != "" {
		all = append(all, Resource{
			Name:   "source",
			URI:    e.Source.uri(),
			Digest: map[string]string{"gitCommit": e.Source.Commit},
		})
	}
	all = append(all, Describe("inputs", e.Inputs))
	for _, name := range slices.Sorted(maps.Keys(e.Pipeline.Files)) {
		all = append(all, Describe(name, e.Pipeline.Files[name]))
	}
	for _, image := range e.Images {
		all = append(all, Describe(image.Name, image.Digest))
	}
	for _, link := range e.Needs {
		statement := Describe(link.Job, link.Statement)
		statement.MediaType = PayloadType
		all = append(all, statement)
	}
	return all
}

// uri returns the repository as SLSA spells it, or "" if the source has none.
func (s Source) uri() string {
	switch {
	case s.Repository == "":
		return ""
	case strings.HasPrefix(s.Repository, "/"):
		return "git+file://" + s.Repository
	default:
		return "git+https://" + s.Repository
	}
}

// ParseExecution is the reverse of Payload.
func ParseExecution(payload []byte) (*Execution, error) {
	statement, err := parseStatement[provenance](payload, provenanceType)
	if err != nil {
		return nil, err
	}
	definition := &statement.Predicate.BuildDefinition
	details := &statement.Predicate.RunDetails
	if definition.BuildType != buildType {
		return nil, wrongType(definition.BuildType, buildType)
	}
	e := &Execution{
		Name:     definition.ExternalParameters.Job,
		Started:  details.Metadata.StartedOn,
		Finished: details.Metadata.FinishedOn,
		Request:  definition.ExternalParameters.Request,
		Setup:    definition.InternalParameters,
		Outcome:  details.Outcome,
	}
	e.Run, _, _ = strings.Cut(details.Metadata.InvocationID, "/")
	for _, subject := range statement.Subject {
		if subject.Annotations.Kind != kindKey {
			e.Subjects = append(e.Subjects, Subject{
				Name:   subject.Name,
				Digest: digest.NewDigestFromEncoded(digest.SHA256, subject.Digest["sha256"]),
				Traits: subject.Annotations,
			})
		}
	}
	return e, nil
}
