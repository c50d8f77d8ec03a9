package starter

import (
	"cmp"
	"strings"
)

func rustJob(f folder) (*job, error) {
	// For a channel such as nightly, rustup in the image reads the file by itself.
	release := capture(`(?m)^\s*(?:channel\s*=\s*["'])?(1\.\d{1,3}(?:\.\d{1,3})?)\b`,
		f.setting("rust-toolchain", "rust-toolchain.toml"))
	j := &job{
		title: "Rust",
		image: "rust:" + cmp.Or(release, "1"),
		env:   map[string]string{"CARGO_TARGET_DIR": "/cache/target"},
		// Cargo's own lock is outside these folders.
		caches:     map[string]string{"cargo-registry": "/usr/local/cargo/registry", "cargo-target": "/cache/target"},
		locked:     true,
		manifest:   f.text("**/{Cargo.toml,build.rs}"),
		reachesOut: strings.Contains(f.read("Cargo.toml"), "../"),
	}
	if !strings.Contains(f.text("**/*.rs"), "include_") {
		j.reads = []string{"**/Cargo.{toml,lock}", "**/{*.rs,tests}", ".cargo", "rust-toolchain*"}
	}
	if capture(`\b(git)\s*=`, j.manifest) != "" {
		j.caches["cargo-git"] = "/usr/local/cargo/git"
	}
	locked := onlyIf(f.has("Cargo.lock"), " --locked")
	j.download("cargo fetch" + locked)
	j.run("cargo test --workspace" + locked)
	return j, nil
}
