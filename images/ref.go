// Package images resolves image references to digests, pins them in the lock, and brings images into the store from
// registries, mirrors and local files. It also pushes the images that jobs build.
//
// This package is not stable: only pipeline and job keep their exported names.
package images

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Ref is an image reference with a tag or a digest. All spellings of one reference parse to equal values.
type Ref struct {
	registry, repository string
	tag                  string
	digest               digest.Digest
}

// ParseRef reads a reference as Docker does.
func ParseRef(text string) (Ref, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return Ref{}, fmt.Errorf("%q is not an image reference such as golang:1.26: %w", text, err)
	}
	ref := Ref{registry: reference.Domain(named), repository: reference.Path(named)}
	switch named := named.(type) {
	case reference.Digested:
		ref.digest = named.Digest()
		if ref.digest.Algorithm() != digest.SHA256 {
			return Ref{}, fmt.Errorf("%q has a digest that is not sha256", text)
		}
	case reference.Tagged:
		ref.tag = named.Tag()
	}
	return ref, nil
}

// String returns the short form, such as golang:1.26.
func (r Ref) String() string {
	name := r.registry + "/" + r.repository
	if named, err := reference.ParseNormalizedNamed(name); err == nil {
		name = reference.FamiliarName(named)
	}
	if r.digest != "" {
		return name + "@" + r.digest.String()
	}
	return name + ":" + r.tag
}

// FullName returns the long form, such as docker.io/library/golang:1.26.
func (r Ref) FullName() string {
	if r.digest != "" {
		return r.registry + "/" + r.repository + "@" + r.digest.String()
	}
	return r.registry + "/" + r.repository + ":" + r.tag
}

// Repository returns the long form without a tag or digest, such as docker.io/library/golang.
func (r Ref) Repository() string { return r.registry + "/" + r.repository }

// Digest returns the digest that the reference itself gives, or "".
func (r Ref) Digest() digest.Digest { return r.digest }

// HostPlatform returns the platform of containers that this machine runs natively.
func HostPlatform() string {
	return formatPlatform(ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH})
}

// ParsePlatform returns the normal form of a platform such as linux/arm64.
func ParsePlatform(text string) (string, error) {
	platform, err := platforms.Parse(text)
	if err != nil || platform.OS != "linux" || !strings.Contains(text, "/") {
		return "", fmt.Errorf("%q is not a Linux platform, such as linux/amd64 or linux/arm64", text)
	}
	return formatPlatform(platform), nil
}

func formatPlatform(platform ocispec.Platform) string {
	return platforms.Format(platforms.Normalize(platform))
}
