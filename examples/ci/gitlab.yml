# .gitlab-ci.yml; docs/guides/other-ci.md explains it.
#
# Once: run `ingot key generate ~/ci`, and commit ci.pub as .ci/ingot.pub. Add ci.key as the variable
# INGOT_SIGN_KEY, of the type File and protected. The cache is in the project's own registry, so a
# fork's pipeline uses the fork's.
ingot:
  # The image of Ingot's Dockerfile. It needs a runner with `privileged = true`.
  image: {name: registry.example.com/team/ingot, entrypoint: [""]}
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
    INGOT_SHARED_CACHE: oci://$CI_REGISTRY_IMAGE/ingot-cache
  script:
    - export DOCKER_CONFIG="$(mktemp -d)"
    - |
      auth=$(printf '%s:%s' "$CI_REGISTRY_USER" "$CI_REGISTRY_PASSWORD" | base64 | tr -d '\n')
      printf '{"auths": {"%s": {"auth": "%s"}}}' "$CI_REGISTRY" "$auth" >"$DOCKER_CONFIG/config.json"
    - if [ -n "$INGOT_SIGN_KEY" ]; then export INGOT_SCOPE=trusted; fi
    - ingot run --trust-key .ci/ingot.pub
  artifacts:
    when: always
    paths: [ingot-junit]
    reports: {junit: ingot-junit/**/*.xml}
