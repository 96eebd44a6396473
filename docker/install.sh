#!/bin/sh
# Makes a virtual environment with vecrl in it. Usage: install.sh cpu|12.6|13 FOLDER
# TORCH_INDEX replaces PyTorch's own package index; set it empty for pip's usual one.
set -eu
case "${1:-}" in
  cpu) build=cpu warp=warp-lang ;;
  12.6) build=cu126 warp=warp-lang==1.17.0 ;; # the last Warp for CUDA 12
  13) build=cu130 warp=warp-lang ;;
  *) echo "Give cpu, 12.6 or 13, not '${1:-}'." >&2 && exit 2 ;;
esac
source=$(cd "$(dirname "$0")/.." && pwd)
index=${TORCH_INDEX-https://download.pytorch.org/whl/$build}
python3 -m venv "$2"
"$2/bin/pip" install --upgrade pip # an old one rejects wheels in PyTorch's index
"$2/bin/pip" install -c "$source/constraints.txt" ${index:+--index-url "$index"} torch
"$2/bin/pip" install -c "$source/constraints.txt" "$warp" "${source}[export,mujoco,view]"
"$2/bin/pip" check
