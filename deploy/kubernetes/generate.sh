#!/usr/bin/env bash
# Prints the plain manifests. After a change of the chart, run
#   deploy/kubernetes/generate.sh >deploy/kubernetes/flotilla.yaml
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

echo "# Generated from deploy/helm/flotilla by generate.sh. It needs a Secret: see docs/deploy.md."
helm template flotilla ../helm/flotilla --namespace flotilla --set auth.existingSecret=flotilla | sed '/^# Source:/d; /^$/d'
