package server

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

const (
	ringSetting = "keys of id-tokens"
	keyLife     = 30 * 24 * time.Hour
)

// ring holds the keys of id-tokens. The next is published long before it signs, so no verifier's copy lacks it.
type ring struct {
	Version  int              `json:"version"`
	Rotated  time.Time        `json:"rotated"`
	Previous *jose.JSONWebKey `json:"previous,omitempty"`
	Current  *jose.JSONWebKey `json:"current"`
	Next     *jose.JSONWebKey `json:"next"`
	// stored is sealed.
	stored []byte
}

// newIdentityKey is for RS256, which is all that some clouds take.
func newIdentityKey() *jose.JSONWebKey {
	private, _ := rsa.GenerateKey(rand.Reader, 2048)
	key := &jose.JSONWebKey{Key: private, Algorithm: string(jose.RS256), Use: "sig"}
	thumbprint, _ := key.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key
}

func (r ring) turned() ring {
	if r.Next == nil {
		r.Next = newIdentityKey()
	}
	return ring{Version: 1, Rotated: time.Now().UTC(), Previous: r.Current, Current: r.Next, Next: newIdentityKey()}
}

func (s *Server) readRing(ctx context.Context) (r ring, err error) {
	r.stored, err = s.db.Settings().Get(ctx, ringSetting)
	if errors.Is(err, database.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	data, err := s.safe.open(ringSetting, r.stored)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	return r, err
}

func (s *Server) sealRing(r ring) []byte {
	data, _ := json.Marshal(r)
	return s.safe.seal(ringSetting, data)
}

// ring makes the keys when they are first needed, and turns them when they are old. Of several replicas, one wins.
func (s *Server) ring(ctx context.Context) (ring, error) {
	s.turning.Lock()
	defer s.turning.Unlock()
	r, err := s.readRing(ctx)
	if err != nil || time.Since(r.Rotated) < keyLife {
		return r, err
	}
	next := s.sealRing(r.turned())
	if err := s.db.WriteDurably(ctx, func(tx database.Tx) error { return tx.Settings().Swap(ctx, ringSetting, r.stored, next) }); err != nil {
		return r, err
	}
	return s.readRing(ctx)
}

func (s *Server) rotateIdentity(ctx context.Context, b *bearer, rotation api.Rotation) error {
	r, err := s.readRing(ctx)
	action := "rotate"
	if rotation.Discard {
		r = ring{}
		action = "replace"
	} else if err != nil {
		return err
	}
	next := s.sealRing(r.turned())
	return s.audited(ctx, b, action, "the "+ringSetting,
		func(tx database.Tx) error { return tx.Settings().Put(ctx, ringSetting, next) })
}

func publish[T any](w http.ResponseWriter, document T) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "public, max-age=300")
	return json.NewEncoder(w).Encode(document)
}

func (s *Server) publishIdentityKeys(w http.ResponseWriter, request *http.Request, _ *bearer) error {
	r, err := s.ring(request.Context())
	if err != nil {
		return err
	}
	var set jose.JSONWebKeySet
	for _, key := range []*jose.JSONWebKey{r.Current, r.Next, r.Previous} {
		if key != nil {
			set.Keys = append(set.Keys, key.Public())
		}
	}
	return publish(w, set)
}

func (s *Server) publishDiscovery(w http.ResponseWriter, _ *http.Request, _ *bearer) error {
	return publish(w, struct {
		Issuer        string   `json:"issuer"`
		Keys          string   `json:"jwks_uri"`
		ResponseTypes []string `json:"response_types_supported"`
		SubjectTypes  []string `json:"subject_types_supported"`
		Algorithms    []string `json:"id_token_signing_alg_values_supported"`
		Scopes        []string `json:"scopes_supported"`
		Claims        []string `json:"claims_supported"`
	}{
		s.URL, s.URL + api.IdentityKeys.Path, []string{"id_token"}, []string{"public"}, []string{string(jose.RS256)},
		[]string{"openid"},
		strings.Fields("iss sub aud exp iat nbf jti project scope environment ref commit repository event run job"),
	})
}

// jobClaims holds only what the server knows. So a working tree has no ref, commit, repository or event.
type jobClaims struct {
	jwt.Claims
	Project     string `json:"project"`
	Scope       string `json:"scope"`
	Environment string `json:"environment"`
	Ref         string `json:"ref"`
	Commit      string `json:"commit"`
	Repository  string `json:"repository"`
	Event       string `json:"event"`
	Run         string `json:"run"`
	Job         string `json:"job"`
}

// inSubject keeps a name from posing as a later part of the subject. No ref has a colon.
var inSubject = strings.NewReplacer("%", "%25", ":", "%3A")

// addIDTokens makes them as the job is handed over, so that no wait uses up their time.
func (s *Server) addIDTokens(ctx context.Context, assignment *api.Assignment) error {
	task := &assignment.Task
	if len(task.Audiences) == 0 {
		return nil
	}
	r, err := s.ring(ctx)
	if err != nil {
		return err
	}
	signer, err := jose.NewSigner(jose.SigningKey{
		Algorithm: jose.RS256,
		Key:       r.Current,
	}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return err
	}
	claims := jobClaims{
		Project:     task.Project,
		Scope:       task.Scope,
		Environment: task.Environment,
		Ref:         task.Ref,
		Run:         task.Run,
		Job:         task.Spec.Name,
	}
	if task.Ref != "" {
		claims.Commit = task.Request.Source.Commit
		claims.Repository = task.Request.Source.Repository
		claims.Event = task.Request.Event.Name
	}
	now := time.Now()
	claims.Claims = jwt.Claims{
		Issuer: s.URL,
		Subject: fmt.Sprintf("project:%s:scope:%s:environment:%s:ref:%s", inSubject.Replace(task.Project), task.Scope,
			inSubject.Replace(task.Environment), task.Ref),
		IssuedAt:  jwt.NewNumericDate(now),
		NotBefore: jwt.NewNumericDate(now.Add(-time.Minute)),
		Expiry:    jwt.NewNumericDate(now.Add(s.IDTokenLife)),
	}
	if assignment.Secrets == nil {
		assignment.Secrets = map[string]string{}
	}
	for name, audience := range task.Audiences {
		claims.Audience = jwt.Audience{audience}
		claims.ID = rand.Text()
		assignment.Secrets[name], err = jwt.Signed(signer).Claims(claims).Serialize()
		if err != nil {
			return err
		}
	}
	return nil
}
