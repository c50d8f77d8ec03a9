package results

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/blobs"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/job"
)

// maxShownEnvelope bounds the size of a statement that is shown, as that is held in memory several times over.
const maxShownEnvelope = 32 << 20

// Provenance returns what a job's statement says, and whether the statement verifies. It is empty for a job without
// one.
func (s *Service) Provenance(ctx context.Context, caller *auth.Caller, ref api.JobRef) (api.Provenance, error) {
	project, result, err := s.resultFor(ctx, caller, ref)
	if err != nil || len(result.Evidence) == 0 {
		return api.Provenance{}, err
	}

	var data []byte
	err = s.blobs.Read(ctx, project, result.Evidence[0].Digest, func(content io.Reader, size int64) error {
		if size > maxShownEnvelope {
			return nil
		}
		var err error
		data, err = io.ReadAll(content)
		return err
	})
	switch {
	case errors.Is(err, blobs.ErrMissing):
		return api.Provenance{Problem: "the statement has expired"}, nil
	case err != nil:
		return api.Provenance{}, err
	case data == nil:
		return api.Provenance{Problem: "the statement is too large to show; download it"}, nil
	}
	return s.verify(ctx, data, project, result.Key)
}

// verify checks that an envelope is signed by a key that the server trusts, and that it is about a job. What is wrong
// with the envelope is part of the answer, and is not returned as an error.
func (s *Service) verify(ctx context.Context, data []byte, project string, key job.Key) (api.Provenance, error) {
	envelope, err := evidence.ParseEnvelope(data)
	if err != nil {
		return malformed(err), nil
	}
	execution, err := evidence.ParseExecution(envelope.Payload)
	if err != nil {
		return malformed(err), nil
	}
	provenance := api.Provenance{
		Key:       text.Printable(envelope.Claimed()),
		Statement: digest.FromBytes(envelope.Payload),
		Execution: execution,
	}

	signer, err := s.signerWith(ctx, provenance.Key)
	if errors.Is(err, database.ErrNotFound) {
		provenance.Problem = "the server does not know its key"
		return provenance, nil
	}
	if err != nil {
		return api.Provenance{}, err
	}
	// Without a key that can be parsed, no signature verifies.
	trusted, _ := keys.Parse(signer.Key)
	if _, err := envelope.Signer(trusted); err != nil {
		provenance.Problem = "its signature does not hold"
		return provenance, nil
	}

	provenance.Signer = signer.Name
	switch {
	case signer.Status == record.Revoked:
		provenance.Problem = "its agent has been revoked"
	case execution.Key != key || execution.Project != project:
		provenance.Problem = "it is the statement of another job"
	default:
		provenance.Verified = true
	}
	return provenance, nil
}

func malformed(err error) api.Provenance {
	return api.Provenance{Problem: "the statement cannot be read: " + err.Error()}
}

// signerWith returns the agent that has the given key, even if it is revoked. The server's own key has a made-up agent.
func (s *Service) signerWith(ctx context.Context, keyID string) (record.Agent, error) {
	if s.serverKey.ID() == keyID {
		return record.Agent{Name: "the server", Key: string(s.serverKey.PEM())}, nil
	}
	return s.db.Agents().ByKey(ctx, keyID)
}

// DownloadEnvelope answers with a job's signed statement.
func (s *Service) DownloadEnvelope(w http.ResponseWriter, r *http.Request, caller *auth.Caller) error {
	ref := runs.JobInQuery(r)
	project, result, err := s.resultFor(r.Context(), caller, ref)
	if err != nil {
		return err
	}
	if len(result.Evidence) == 0 {
		return refusal.NotFound("job %s has no statement", ref.Job)
	}
	return s.blobs.Send(r.Context(), w, project, result.Evidence[0].Digest, ref.Job+".dsse.json")
}
