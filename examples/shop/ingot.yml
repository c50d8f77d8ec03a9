# Most of the format in one pipeline: a matrix, a service, an image and a deployment.
name: shop
params:
  channel: {type: string, default: beta, values: [beta, stable]}
defaults:
  image: golang:1.26
  caches: {gomod: /go/pkg/mod, gobuild: /root/.cache/go-build}

jobs:
  build:
    inputs: [go.mod, go.sum, "**/*.go"]
    matrix: {GOARCH: [amd64, arm64]}
    steps:
      - {run: go mod download, reuse: 24h}
      - go build -o dist/shop-$GOARCH ./cmd/shop
    artifacts: [dist]

  test:
    services:
      db: {image: "postgres:17", env: {POSTGRES_PASSWORD: test}, ready: pg_isready -h 127.0.0.1}
    steps:
      - name: tools
        inputs: [go.mod, go.sum]
        run: go install gotest.tools/gotestsum@v1.13.0 && go mod download
      - gotestsum --junitfile junit.xml ./...
    reports: {junit: junit.xml}

  image:
    needs: [build, test]
    build:
      dockerfile: Dockerfile
      push: {tags: ["registry.example.com/shop:${{ git.sha }}"], if: run.trusted}

  deploy:
    needs: [image]
    if: git.branch == "main"
    environment: production
    runs-on: [linux, internal-network]
    secrets: [DEPLOY_TOKEN]
    env: {IMAGE: "${{ needs.image.outputs.ref }}", CHANNEL: "${{ params.channel }}"}
    run: ./deploy.sh "$IMAGE" "$CHANNEL"
