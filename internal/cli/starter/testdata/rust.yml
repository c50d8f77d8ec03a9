# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  rust:
    image: rust:1.85.0
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: ['**/Cargo.{toml,lock}', '**/{*.rs,tests}', rust-toolchain*]
    env: {CARGO_TARGET_DIR: /cache/target}
    # These folders stay warm from run to run.
    caches:
      cargo-registry: {path: /usr/local/cargo/registry, sharing: locked}
      cargo-target: {path: /cache/target, sharing: locked}
    steps:
      - run: cargo fetch --locked
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
      - cargo test --workspace --locked
