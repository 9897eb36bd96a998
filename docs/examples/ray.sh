#!/bin/sh
# Runs ray_shards.py on a Ray instance that keeps to this machine:  sh ray.sh
set -eu
export RAY_USAGE_STATS_ENABLED=0
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0  # on Linux too, this makes 127.0.0.1 the node's address

# Even with usage reports off, Ray asks the clouds' metadata services where it runs, unless it
# finds ~/ray_bootstrap_config.yaml. So it gets a home of its own with that file.
python=$(python -c 'import sys; print(sys.executable)')
PYTHONUSERBASE=$("$python" -c 'import site; print(site.getuserbase())')
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
echo '{}' >"$home/ray_bootstrap_config.yaml"
export PYTHONUSERBASE

HOME=$home RAY_TMPDIR=$home "$python" "$(dirname "$0")/ray_shards.py"
