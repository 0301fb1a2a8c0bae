#!/usr/bin/env bash
# Run `hcrl sweep` on a Cloud TPU VM or pod slice. Keep to what macOS's bash 3.2 can do.
# It sources no other file, so that a lone copy can create, stop and delete.
# shellcheck disable=SC2016  # Single-quoted commands are expanded on the TPU hosts.
set -euo pipefail

usage() {
  cat <<'EOF'
Run `hcrl sweep` on every host of a Cloud TPU. See docs/clusters.md.

Usage:
  tpu.sh create NAME --type TYPE [--spot] [--version IMAGE]
  tpu.sh setup  NAME
  tpu.sh sweep  NAME CONFIG --out gs://BUCKET/PATH [--set KEY=VALUE]... [--cache DIR]
  tpu.sh stop   NAME
  tpu.sh delete NAME

Commands:
  create   create a TPU of a TYPE such as v5litepod-8; the image follows from the type
  setup    build a wheel of this checkout and install it under ~/hcrl on every host
  sweep    copy configs/ to every host and run CONFIG, a path such as configs/voronoi_sweep.py;
           the same command resumes. --cache holds compiled programs (default: ~/hcrl/cache)
  stop     send SIGTERM to the sweep and wait until it has saved
  delete   delete the TPU; the bucket is kept

Options of every command:
  --zone ZONE, --project PROJECT   default: gcloud's configuration
  --dry-run                        print the commands and run nothing
  -h, --help                       print this text
  -- ARGS...                       pass ARGS to each gcloud call, such as --internal-ip

Environment:
  PYTHON   the local Python, with pip, that builds the wheel (default: python3)
EOF
}

die() {
  printf 'tpu.sh: %s\n' "$1" >&2
  exit 2
}

# Print the arguments as shell words, more readably than printf %q.
quote() {
  local word words=() mark=\' escaped="'\\''"
  for word in "$@"; do
    [[ $word && $word != *[![:alnum:]_./:=,@%+-]* ]] || word=$mark${word//$mark/$escaped}$mark
    words+=("$word")
  done
  printf '%s' "${words[*]}"
}

run() {
  if [[ $dry_run ]]; then
    quote "$@"
    echo
  else
    "$@"
  fi
}

tpu() {
  run gcloud compute tpus tpu-vm "$@" ${zone:+"--zone=$zone"} ${project:+"--project=$project"} \
    ${extra[@]+"${extra[@]}"}
}

# Run the arguments, one line of shell each, on every host.
on_hosts() {
  tpu ssh "$name" --worker=all "--command=$(printf '%s\n' 'set -eo pipefail' "$@")"
}

copy_to_hosts() {
  tpu scp "$@" "$name:hcrl/" --recurse --worker=all
}

create() {
  [[ $type ]] || die "create needs --type, such as v5litepod-8"
  if [[ ! $version ]]; then
    case $type in
      v6e-*) version=v2-alpha-tpuv6e ;;
      v5p-*) version=v2-alpha-tpuv5 ;;
      v5litepod-*) version=v2-alpha-tpuv5-lite ;;
      v[234]-*) version=tpu-ubuntu2204-base ;;
      *) die "no image is known for the type '$type': give --version" ;;
    esac
  fi
  tpu create "$name" "--accelerator-type=$type" "--version=$version" ${spot:+--spot}
}

setup() {
  # Relative paths, because gcloud scp reads a colon in a path as the end of a host's name.
  run cd "$root"
  run rm -rf dist/wheel
  run "${PYTHON:-python3}" -m pip wheel --no-deps --ignore-requires-python --wheel-dir dist/wheel .
  on_hosts 'mkdir -p ~/hcrl' 'cd ~/hcrl' "$lock" 'rm -rf wheel configs'
  copy_to_hosts dist/wheel configs requirements.lock
  # Ubuntu 22.04 has Python 3.10, so uv fetches a newer one.
  on_hosts 'cd ~/hcrl' \
    'python3 -m pip install --quiet --upgrade --target tools uv' \
    'test -d venv || tools/bin/uv venv --python 3.11 venv' \
    'wheel=$(echo wheel/hcrl-*.whl)' \
    'tools/bin/uv pip install -p venv -c requirements.lock --reinstall-package hcrl "${wheel}[tpu]"'
}

sweep() {
  [[ $config ]] || die "sweep needs a config, such as configs/voronoi_sweep.py"
  config=${config#./}
  [[ $config == configs/* && $config != */../* && -f $root/$config ]] ||
    die "'$config' is not a file under configs/, the folder that is copied to the hosts"
  [[ $out == gs://?* ]] || die "sweep needs --out gs://BUCKET/PATH: the hosts share no disk"
  local command
  command=$(quote venv/bin/hcrl sweep "$config" --out "$out" ${sets[@]+"${sets[@]}"} --distributed)
  run cd "$root"
  copy_to_hosts configs
  # JAX's preemption service would take SIGTERM for itself. tee -p outlives the connection.
  on_hosts 'cd ~/hcrl' "$lock" \
    "export JAX_COMPILATION_CACHE_DIR=$(quote "$cache")" \
    'export JAX_ENABLE_PREEMPTION_SERVICE=false PYTHONUNBUFFERED=1' \
    '{ echo $BASHPID >sweep.pid; exec '"$command"'; } 2>&1 | tee -p -a sweep.log'
}

stop() {
  on_hosts 'cd ~/hcrl' \
    'flock -n sweep.lock true || { kill -TERM "$(cat sweep.pid)"; flock sweep.lock true; }'
}

delete() {
  tpu delete "$name"
}

only_for() {
  [[ $action == "$1" ]] || die "$2 is an option of $1, not of $action"
}

# gcloud runs a command again when its connection drops, which must not start a second sweep.
lock='exec 9>sweep.lock
flock -n 9 || { echo "A sweep is running: see ~/hcrl/sweep.log, or stop it." >&2; exit 1; }'
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
action='' name='' config='' zone='' project='' type='' version='' spot='' out='' dry_run=''
cache=cache
sets=()
extra=()

while (($#)); do
  case $1 in
    -h | --help) usage; exit ;;
    --dry-run) dry_run=1 ;;
    --spot) only_for create "$1"; spot=1 ;;
    --) shift; extra=("$@"); break ;;
    --*)
      option=${1%%=*}
      if [[ $1 == *=* ]]; then
        value=${1#*=}
      else
        value=${2-}
        (($# == 1)) || shift
      fi
      case $option in
        --zone) zone=$value ;;
        --project) project=$value ;;
        --type) only_for create "$option"; type=$value ;;
        --version) only_for create "$option"; version=$value ;;
        --out) only_for sweep "$option"; out=$value ;;
        --cache) only_for sweep "$option"; cache=$value ;;
        --set)
          only_for sweep "$option"
          [[ $value == ?*=* ]] || die "--set takes KEY=VALUE, not '$value'"
          sets+=(--set "$value")
          ;;
        *) die "unknown option $option; see --help" ;;
      esac
      # Otherwise `--zone --dry-run` would run for real.
      [[ $value && $value != --* ]] || die "$option needs a value"
      ;;
    -*) die "unknown option $1; see --help" ;;
    *)
      if [[ ! $action ]]; then
        action=$1
      elif [[ ! $name ]]; then
        name=$1
      elif [[ $action == sweep && ! $config ]]; then
        config=$1
      else
        die "unexpected argument '$1'; see --help"
      fi
      ;;
  esac
  shift
done

case $action in
  create | setup | sweep | stop | delete) ;;
  '') usage >&2; exit 2 ;;
  *) die "unknown command '$action'; see --help" ;;
esac
[[ $name ]] || die "$action needs the TPU's name"
[[ $name != *[![:alnum:]_-]* ]] || die "'$name' is not a TPU's name"
[[ $dry_run ]] || command -v gcloud >/dev/null || die "gcloud is not on PATH"
"$action"
