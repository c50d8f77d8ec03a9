# Each package keeps its jobs beside its code, and all share the templates.
name: example-monorepo

include:
  - ci/templates.yml
  - packages/*/ci.yml
