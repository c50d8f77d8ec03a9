# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  go:
    image: golang:1.26
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: ['**/go.{mod,sum,work,work.sum}', '**/{*.go,testdata}']
    # These folders stay warm from run to run.
    caches: {go-build: /root/.cache/go-build, go-modules: /go/pkg/mod}
    steps:
      - run: go mod download
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
      - go vet ./...
      - go test -coverprofile coverage.out ./...
    reports: {coverage: coverage.out}

  web:
    image: node:20
    workdir: web
    inputs: [web]
    caches: {npm: /root/.npm}
    steps:
      - name: install
        # This step sees only these files, so it stays cached while the code changes.
        inputs: [web/package.json, web/package-lock.json]
        run: npm ci
      - npm run build
      - npm run test -- --reporter=default --reporter=junit --outputFile.junit=junit.xml
    reports: {junit: web/junit.xml}

  services-mail-relay:
    image: python:3.13
    workdir: services/mail relay
    inputs: [services/mail relay]
    caches: {pip: /root/.cache/pip}
    steps:
      - name: install
        inputs: [services/mail relay/requirements.txt]
        run: pip install -r requirements.txt
      - python -m compileall -q .

  image:
    # `ingot run -o out` writes the image to out/image/image.tar.
    build: {context: .}

  docker-image:
    # `ingot run -o out` writes the image to out/docker-image/image.tar.
    build: {context: ., dockerfile: docker/Dockerfile}
