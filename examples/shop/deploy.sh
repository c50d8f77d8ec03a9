#!/bin/sh
# A real project would call its orchestrator here.
set -eu
: "${DEPLOY_TOKEN:?}"
echo "deploying $1 to $2"
