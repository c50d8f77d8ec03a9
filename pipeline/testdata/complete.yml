# Every key of the format, in a valid pipeline.
version: 1
name: complete
x-note: ignored
params:
  channel: {type: string, default: beta, values: [beta, stable], description: Where it goes.}
  count: {type: number, default: 1.20}
  fast: {type: boolean, default: false}
env: {TOP: "${{ params.channel }}"}
defaults: {image: "debian:13"}
stages: [build, ship]
include: [other.yml, {git: "https://example.com/ci.git", ref: main, path: remote.yml}]
on:
  push: {branches: [main], paths: src, cancel-superseded: true}
  tag: {tags: "v*"}
  pull_request: {branches: main}
  schedule: [{name: nightly, cron: "0 3 * * *"}]
templates:
  greet:
    params: {who: {default: world}}
    env: {WHO: "${{ args.who }}"}
    run: echo "$WHO"
jobs:
  compile:
    x-note: ignored
    stage: build
    matrix: {ARCH: [amd64, arm64], exclude: [{ARCH: arm64}], include: [{ARCH: riscv64}]}
    inputs: [src]
    before: echo before
    steps:
      - echo plain
      - {uses: greet, with: {who: you}}
      - name: all
        run: make
        if: params.count > 1 && !params.fast
        when: always
        image: "alpine:3"
        inputs: Makefile
        env: {A: b}
        secrets: TOKEN
        reuse: true
        workdir: src
        user: app
        shell: [sh, -e]
        timeout: 1m
        retries: 1
        allow-failure: true
    after: [echo after]
    artifacts: [dist]
    reports: {junit: a, coverage: b, sarif: c, sbom: d, files: e}
    caches: {one: /one, two: {path: /two, sharing: locked}}
    services:
      db: {image: "postgres:17", env: {A: b}, command: postgres -F, ready: pg_isready, privileged: false}
      queue: "redis:8"
    resources: {cpu: 2, memory: 1G}
    devices: [nvidia.com/gpu=all]
    network: none
    platform: linux/amd64
    timeout: 10m
    retries: 2
    allow-failure: false
    reuse: 24h
  image:
    needs: [compile]
    build:
      dockerfile: Dockerfile
      context: .
      target: final
      args: {A: b}
      platforms: [linux/amd64]
      push: {tags: ["example.com/shop:${{ git.sha }}"], if: run.trusted}
  deploy:
    uses: greet
    with: {who: "${{ needs.image.outputs.ref }}"}
    image: {job: image}
    needs: [{job: "compile[amd64]", artifacts: false, optional: true}]
    if: git.branch == "main"
    when: passed
    manual: true
    environment: production
    concurrency: production
    runs-on: [linux]
    secrets: [A, {name: B, env: C, file: /b, optional: true}]
    id-tokens: {CLOUD: sts.example.com}
    ssh: true
    git: true
    privileged: true
