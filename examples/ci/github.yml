# .github/workflows/ingot.yml; docs/guides/other-ci.md explains it.
#
# Once: run `ingot key generate ~/ci`, and commit ci.pub as .ci/ingot.pub. Make an environment "trusted"
# that only main may use, with ci.key as its secret INGOT_SIGN_KEY. Give the repository a secret
# INGOT_CACHE_AUTH, with a Docker config.json for the cache's registry. A fork gets neither.
name: Ingot
on:
  push: {branches: [main]}
  pull_request:
  merge_group:
permissions:
  contents: read

jobs:
  ingot:
    runs-on: ubuntu-24.04
    environment: ${{ github.event_name == 'push' && 'trusted' || 'review' }}
    env:
      INGOT_PACKAGE: https://files.example.com/ingot_amd64.deb # from `make dist`
      INGOT_SHARED_CACHE: oci://registry.example.com/team/ingot-cache
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}

      - name: Install Ingot
        run: |
          if ! command -v ingot; then
            curl -fsSL -o "$RUNNER_TEMP/ingot.deb" "$INGOT_PACKAGE"
            sudo apt-get update
            sudo apt-get install -y "$RUNNER_TEMP/ingot.deb"
            sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          fi

      - name: Run the pipeline
        env:
          SIGN_KEY: ${{ secrets.INGOT_SIGN_KEY }}
          CACHE_AUTH: ${{ secrets.INGOT_CACHE_AUTH }}
        run: |
          private=$(mktemp -d)
          trap 'rm -r "$private"' EXIT
          if [ -n "$CACHE_AUTH" ]; then
            printf '%s\n' "$CACHE_AUTH" >"$private/config.json"
            export DOCKER_CONFIG="$private"
          fi
          if [ -n "$SIGN_KEY" ]; then
            printf '%s\n' "$SIGN_KEY" >"$private/ci.key"
            export INGOT_SIGN_KEY="$private/ci.key" INGOT_SCOPE=trusted
          fi
          ingot run --trust-key .ci/ingot.pub
