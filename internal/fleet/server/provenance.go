package server

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/keys"
)

// maxShownEnvelope is read into memory, several times over.
const maxShownEnvelope = 32 << 20

func (s *Server) getProvenance(ctx context.Context, b *bearer, ref api.JobRef) (p api.Provenance, err error) {
	project, result, err := s.resultFor(ctx, b, ref)
	if err != nil || len(result.Evidence) == 0 {
		return p, err
	}
	var data []byte
	err = s.copyBlob(ctx, project, result.Evidence[0].Digest, func(content io.Reader, size int64) (err error) {
		if size <= maxShownEnvelope {
			data, err = io.ReadAll(content)
		}
		return err
	})
	switch {
	case errors.Is(err, errNoBlob):
		return api.Provenance{Problem: "the statement has expired"}, nil
	case err != nil:
		return p, err
	case data == nil:
		return api.Provenance{Problem: "the statement is too large to show; download it"}, nil
	}
	envelope, malformed := evidence.ParseEnvelope(data)
	if malformed == nil {
		p.Key = printable(envelope.Claimed())
		p.Statement = digest.FromBytes(envelope.Payload)
		p.Execution, malformed = evidence.ParseExecution(envelope.Payload)
	}
	if malformed != nil {
		return api.Provenance{
			Problem: "the statement cannot be read: " + malformed.Error(),
		}, nil //nolint:nilerr // That is the answer.
	}
	signer, err := s.signer(ctx, p.Key)
	if errors.Is(err, database.ErrNotFound) {
		p.Problem = "the server does not know its key"
		return p, nil
	} else if err != nil {
		return p, err
	}
	trusted, _ := keys.Parse(signer.Key)
	_, forged := envelope.Signer(trusted)
	p.Signer = signer.Name
	switch {
	case forged != nil:
		p.Signer = ""
		p.Problem = "its signature does not hold"
	case signer.Status == record.Revoked:
		p.Problem = "its agent has been revoked"
	case p.Execution.Key != result.Key || p.Execution.Project != project:
		p.Problem = "it is the statement of another job"
	default:
		p.Verified = true
	}
	return p, nil
}

func (s *Server) signer(ctx context.Context, keyID string) (record.Agent, error) {
	if own := s.key.Public(); own.ID() == keyID {
		return record.Agent{Name: "the server", Key: string(own.PEM())}, nil
	}
	return s.db.Agents().ByKey(ctx, keyID)
}

func (s *Server) downloadEnvelope(w http.ResponseWriter, r *http.Request, b *bearer) error {
	ref := jobOf(r)
	project, result, err := s.resultFor(r.Context(), b, ref)
	if err != nil {
		return err
	} else if len(result.Evidence) == 0 {
		return refuse(connect.CodeNotFound, "job %s has no statement", ref.Job)
	}
	return s.sendBlob(r.Context(), w, project, result.Evidence[0].Digest, ref.Job+".dsse.json")
}
