#!/bin/sh
# Two ranks on this machine:  sh torchrun.sh [--steps N]
# They meet through files, since torch's TCP store listens on every interface.
# On a cluster, start torchrun_train.py with your usual torchrun command.
set -eu
mkdir -p run
meeting=$(mktemp -d "$PWD/run/.rendezvous.XXXXXX")
export GLOO_SOCKET_IFNAME=lo TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 OMP_NUM_THREADS=1

exec torchrun --nproc-per-node 2 --local-addr 127.0.0.1 --rdzv-id "${meeting##*.}" \
  --rdzv-backend c10d --rdzv-conf store_type=file --rdzv-endpoint "$meeting/agents" \
  "$(dirname "$0")/torchrun_train.py" --init-method "file://$meeting/ranks" "$@"
