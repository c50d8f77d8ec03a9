package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
)

// patience is how long a registry may stay silent.
const patience = 30 * time.Second

var errSilent = fmt.Errorf("no answer for %s", patience)

// RegistryOptions has a client use the user's Docker credentials.
var RegistryOptions = []remote.Option{remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("ingot")}

// endpoint is a registry, or a mirror of one.
type endpoint struct {
	registry name.Registry
	// prefix goes before each repository, as in a proxy project.
	prefix string
}

// registries talks to registries with the user's Docker credentials.
type registries struct {
	puller, anonymous *remote.Puller
	access            func(Ref) (credentials bool, err error)
	mirrors           map[string][]endpoint
	offline           bool
}

func newRegistries(options Options) (*registries, error) {
	puller, err := remote.NewPuller(RegistryOptions...)
	anonymous, _ := remote.NewPuller(remote.WithUserAgent("ingot"))
	r := &registries{puller: puller, anonymous: anonymous, access: options.Access, mirrors: map[string][]endpoint{}, offline: options.Offline}
	for registry, mirrors := range options.Mirrors {
		for _, address := range append([]string{registry}, mirrors...) {
			if _, err := parseEndpoint(address); err != nil {
				return nil, fault.Mistake(fmt.Errorf("the mirrors of %s: %w", strings.TrimPrefix(registry, "https://"), err), "write each as HOST[:PORT][/PATH], with http:// before one that has no TLS")
			}
		}
		origin, _ := parseEndpoint(registry)
		for _, address := range mirrors {
			mirror, _ := parseEndpoint(address)
			r.mirrors[origin.registry.Name()] = append(r.mirrors[origin.registry.Name()], mirror)
		}
	}
	return r, err
}

func parseEndpoint(address string) (endpoint, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		// The address is not quoted, as it may hold a password.
		return endpoint{}, errors.New("an address is malformed, or holds credentials that belong in `docker login`")
	}
	var options []name.Option
	if parsed.Scheme == "http" {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(parsed.Host, options...)
	return endpoint{registry: registry, prefix: strings.Trim(parsed.Path, "/")}, err
}

// manifest fetches a manifest or index by digest, or by the reference's tag.
func (r *registries) manifest(ctx context.Context, ref Ref, d digest.Digest) (data []byte, err error) {
	err = r.ask(ctx, ref, d, func(ctx context.Context, puller *remote.Puller, repository name.Repository, _ func()) error {
		var target name.Reference = repository.Tag(ref.tag)
		if d != "" {
			target = repository.Digest(d.String())
		}
		found, err := puller.Get(ctx, target)
		if err != nil {
			return err
		}
		if data = found.Manifest; d != "" && digest.FromBytes(data) != d {
			return errors.New("it sent a manifest that does not match its digest")
		}
		return nil
	})
	return data, err
}

// blob hands a blob's body to read, and tries again if the transfer breaks.
func (r *registries) blob(ctx context.Context, ref Ref, d digest.Digest, read func(io.Reader) error) error {
	const attempts = 3
	return r.ask(ctx, ref, d, func(ctx context.Context, puller *remote.Puller, repository name.Repository, alive func()) error {
		layer, err := puller.Layer(ctx, repository.Digest(d.String()))
		if err != nil {
			return err
		}
		for attempt := 1; ; attempt++ {
			body, err := layer.Compressed()
			if err != nil {
				return err
			}
			err = read(&countingReader{r: body, count: func(int64) { alive() }})
			_ = body.Close()
			if broke := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET); !broke || attempt == attempts {
				return err
			}
		}
	})
}

// ask tries the reference's mirrors and then its registry, until one answers.
// A request calls alive to show that it is making progress.
func (r *registries) ask(ctx context.Context, ref Ref, d digest.Digest, request func(ctx context.Context, puller *remote.Puller, repository name.Repository, alive func()) error) error {
	if r.offline {
		return fault.WithFix(fmt.Errorf("image %s is not on this machine, and --offline forbids fetching it", ref),
			"run once without --offline, or use `ingot image import`")
	}
	origin, err := parseEndpoint(ref.registry)
	if err != nil {
		return fmt.Errorf("image %s: %w", ref, err)
	}
	puller := r.puller
	if r.access != nil {
		if credentials, err := r.access(ref); err != nil {
			return err
		} else if !credentials {
			puller = r.anonymous
		}
	}
	var causes []string
	var fix string
	for _, place := range slices.Concat(r.mirrors[origin.registry.Name()], []endpoint{origin}) {
		attempt, cancel := context.WithCancelCause(ctx)
		timer := time.AfterFunc(patience, func() { cancel(errSilent) })
		err := request(attempt, puller, place.registry.Repo(place.prefix, ref.repository), func() { timer.Reset(patience) })
		if timer.Stop(); err != nil && attempt.Err() != nil {
			err = context.Cause(attempt)
		}
		cancel(nil)
		if err == nil || ctx.Err() != nil || fault.IsDiskFull(err) {
			return err
		}
		var cause string
		cause, fix = diagnose(place.registry.Name(), ref, d, err)
		causes = append(causes, cause)
	}
	if puller == r.anonymous && strings.Contains(fix, "docker login") {
		fix = "check the name; the server uses its credentials only for what `ingot admin project set --pull` names"
	}
	return fault.WithFix(fmt.Errorf("cannot get image %s: %s", ref, strings.Join(causes, "; ")), fix)
}

// diagnose words a registry's failure for a user.
func diagnose(host string, ref Ref, d digest.Digest, err error) (cause, fix string) {
	const elsewhere = "or set a mirror, or use `ingot image import`; with --offline, a run uses the images that it has"
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusNotFound:
			if d != "" && ref.digest == "" {
				return fmt.Sprintf("%s no longer has %s", host, d), fmt.Sprintf("run `ingot lock --update %s`", ref)
			}
			return host + " has no such image", "check the name and the tag, or use `ingot image import`"
		case http.StatusUnauthorized, http.StatusForbidden:
			return host + " denies access, or has no such image", fmt.Sprintf("check the name, and log in with `docker login %s`", host)
		case http.StatusTooManyRequests:
			return host + " limits the rate of requests", fmt.Sprintf("wait, log in with `docker login %s`, %s", host, elsewhere)
		}
		return fmt.Sprintf("%s answers with status %d", host, answer.StatusCode), "try again later, " + elsewhere
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	} else if strings.Contains(err.Error(), "credential") || strings.Contains(err.Error(), "config.json") {
		return fmt.Sprintf("the Docker credentials for %s cannot be read (%v)", host, err), "repair ~/.docker/config.json, or install the helper that it names"
	}
	return fmt.Sprintf("%s cannot be reached (%v)", host, err), "check the network and HTTPS_PROXY, " + elsewhere
}
