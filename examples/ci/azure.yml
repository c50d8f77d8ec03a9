# azure-pipelines.yml; docs/guides/other-ci.md explains it.
#
# Once: run `ingot key generate ~/ci`, and commit ci.pub as .ci/ingot.pub. Upload ci.key as the secure file
# ingot-ci.key, with a branch control check that allows only refs/heads/main. Give the pipeline a secret
# variable INGOT_CACHE_AUTH, with a Docker config.json for the cache's registry. A fork gets neither.
trigger: [main]
pr: [main] # In Azure Repos, a branch policy starts these instead.
pool: {vmImage: ubuntu-24.04}
variables:
  INGOT_PACKAGE: https://files.example.com/ingot_amd64.deb # from `make dist`
  INGOT_SHARED_CACHE: oci://registry.example.com/team/ingot-cache

steps:
  - checkout: self
    fetchDepth: 0

  - bash: |
      set -e
      if ! command -v ingot; then
        curl -fsSL -o "$AGENT_TEMPDIRECTORY/ingot.deb" "$INGOT_PACKAGE"
        sudo apt-get update
        sudo apt-get install -y "$AGENT_TEMPDIRECTORY/ingot.deb"
        sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      fi
    displayName: Install Ingot

  - ${{ if eq(variables['Build.SourceBranch'], 'refs/heads/main') }}:
      - task: DownloadSecureFile@1
        name: signKey
        inputs: {secureFile: ingot-ci.key}

  - bash: |
      set -e
      private=$(mktemp -d)
      trap 'rm -r "$private"' EXIT
      # Azure leaves the name of a variable that it lacks in its place.
      if [[ $CACHE_AUTH == {* ]]; then
        printf '%s\n' "$CACHE_AUTH" >"$private/config.json"
        export DOCKER_CONFIG="$private"
      fi
      if [ -f "$SIGN_KEY" ]; then
        export INGOT_SIGN_KEY="$SIGN_KEY" INGOT_SCOPE=trusted
      fi
      ingot run --trust-key .ci/ingot.pub
    displayName: Run the pipeline
    env:
      SIGN_KEY: $(signKey.secureFilePath)
      CACHE_AUTH: $(INGOT_CACHE_AUTH)

  - task: PublishTestResults@2
    condition: succeededOrFailed()
    inputs: {testResultsFormat: JUnit, testResultsFiles: ingot-junit/**/*.xml}
