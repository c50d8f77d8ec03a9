package archive

import "github.com/opencontainers/go-digest"

// Files is a set of files in the form in which it travels to a daemon, a server or an agent: a base archive, less
// some paths, under a patch. Its JSON is part of the server's API, and of the runs that a server stores.
type Files struct {
	// Base is the digest of an archive.
	Base digest.Digest `json:"base"`
	// Removed holds the paths to take out of the base. The folder that the files are unpacked into must have
	// had nothing at those paths.
	Removed []string `json:"removed,omitempty"`
	// Patch is the digest of an archive that is unpacked over the base. It is empty where there is none.
	Patch digest.Digest `json:"patch,omitempty"`
}
