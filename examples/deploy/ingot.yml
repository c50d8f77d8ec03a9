# Builds an image, tries it out, pushes it, and has a server roll it out.
name: example-deploy

params:
  registry: {default: registry.example.com}
  hook: {default: "https://deploy.example.com/hook", description: Where to announce a new image.}

jobs:
  image:
    inputs: [Dockerfile, public]
    build:
      push:
        tags: "${{ params.registry }}/web:${{ git.sha }}"
        if: run.trusted # Never for a fork's pull request. A local run also needs --push.

  smoke:
    needs: image
    image: {job: image}
    inputs: []
    run: |
      httpd -p 8080 -h /srv
      wget -qO- http://127.0.0.1:8080/ | grep '<h1>'

  deploy:
    needs: [image, smoke]
    if: git.branch == "main"
    # Such a job is never cached. Without a server, it runs only when named.
    environment: production
    concurrency: production
    image: alpine:3.22
    inputs: []
    secrets: DEPLOY_TOKEN
    # `run` is never interpolated, so values reach it as variables.
    env:
      HOOK: ${{ params.hook }}
      IMAGE: ${{ needs.image.outputs.ref }}
    run: |
      wget -qO- --header "Authorization: Bearer $DEPLOY_TOKEN" --post-data "image=$IMAGE" "$HOOK"
