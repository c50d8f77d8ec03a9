package starter

import (
	"cmp"
	"strings"
)

// rustJob drafts a job that tests a Cargo package or workspace.
func rustJob(f folder) (*job, error) {
	// Only a numbered release picks the image. For a channel such as nightly, rustup reads the file by itself.
	toolchain := f.readNearest("rust-toolchain", "rust-toolchain.toml")
	release := capture(`(?m)^\s*(?:channel\s*=\s*["'])?(1\.\d{1,3}(?:\.\d{1,3})?)\b`, toolchain)
	j := &job{
		title:  "Rust",
		image:  "rust:" + cmp.Or(release, "1"),
		env:    map[string]string{"CARGO_TARGET_DIR": "/cache/target"},
		caches: map[string]string{"cargo-registry": "/usr/local/cargo/registry", "cargo-target": "/cache/target"},
		// Cargo's own lock file is outside these folders, so it does not protect them.
		lockedCaches: true,
		manifest:     f.readAll("**/{Cargo.toml,build.rs}"),
		readsOutside: strings.Contains(f.read("Cargo.toml"), "../"),
	}

	// Code with include_str! or include_bytes! may need any file of the folder.
	if !strings.Contains(f.readAll("**/*.rs"), "include_") {
		j.usualFiles = []string{"**/Cargo.{toml,lock}", "**/{*.rs,tests}", ".cargo", "rust-toolchain*"}
	}
	hasGitDependency := capture(`\b(git)\s*=`, j.manifest) != ""
	if hasGitDependency {
		j.caches["cargo-git"] = "/usr/local/cargo/git"
	}

	lockedFlag := onlyIf(f.has("Cargo.lock"), " --locked")
	j.addDownloadStep("cargo fetch" + lockedFlag)
	j.addStep("cargo test --workspace" + lockedFlag)
	return j, nil
}
