#!/usr/bin/env bash
# Submit `hcrl sweep` as a Slurm job that requeues itself. Keep to what macOS's bash 3.2 can do.
# It sources no other file, so that it works when copied alone.
# shellcheck disable=SC2016  # Single-quoted commands are expanded in the job.
set -euo pipefail

usage() {
  cat <<'EOF'
Submit `hcrl sweep` as a Slurm job that saves before its time limit and is requeued until done.
Run it with the environment that holds hcrl active. See docs/clusters.md.

Usage:
  slurm.sh CONFIG --out DIR [OPTIONS] [-- SBATCH_OPTIONS...]

Options:
  --out DIR                  a folder that every node sees, or gs://BUCKET/PATH
  --set KEY=VALUE            change a setting; may be repeated
  --nodes N                  nodes, with one process each (default: 1)
  --gpus-per-node [TYPE:]N   0 runs on CPUs (default: 1)
  --cpus-per-node N          (default: 8)
  --time TIME                the limit of each run, in sbatch's formats (default: 4:00:00)
  --partition NAME           (default: the cluster's)
  --grace MINUTES            how long before the limit SIGTERM is sent (default: 5)
  --max-requeues N           (default: 20)
  --dry-run                  print the sbatch command with its script and run nothing
  -h, --help                 print this text
  -- SBATCH_OPTIONS...       more options for sbatch, such as --account=lab --mem=64G
EOF
}

die() {
  printf 'slurm.sh: %s\n' "$1" >&2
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

# Check that option $1 has a whole number $2 of at least $3. Bash reads a leading 0 as octal.
check_count() {
  local pattern='^(0|[1-9][0-9]{0,8})$'
  [[ $2 =~ $pattern && $2 -ge $3 ]] || die "$1 takes a whole number from $3 up, not '$2'"
}

# Print the seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S.
seconds() {
  local pattern='^([0-9]+-)?[0-9]+(:[0-9]+){0,2}$' days=0 clock=$1 hours minutes rest
  [[ $1 =~ $pattern ]] || die "--time takes a limit such as 90, 4:00:00 or 1-12, not '$1'"
  case $1 in
    *-*) days=${1%%-*} clock=${1#*-} ;;
    *:*:*) ;;
    *) clock=0:$1 ;;
  esac
  IFS=: read -r hours minutes rest <<<"$clock"
  echo $((((10#$days * 24 + 10#$hours) * 60 + 10#${minutes:-0}) * 60 + 10#${rest:-0}))
}

batch_script() {
  local command id ids=0
  command=("$hcrl" sweep "$config" --out "$out" ${sets[@]+"${sets[@]}"})
  echo '#!/bin/bash'
  echo "# JAX's preemption service would take SIGTERM for itself."
  echo 'export JAX_ENABLE_PREEMPTION_SERVICE=false PYTHONUNBUFFERED=1'
  if ((nodes > 1)); then
    command+=(--distributed)
    if ((gpu_count > 0)); then
      for ((id = 1; id < gpu_count; id++)); do ids=$ids,$id; done
      echo '# Under Slurm, JAX gives each process one GPU unless it is told otherwise.'
      echo "export JAX_LOCAL_DEVICE_IDS=$ids"
    fi
  fi
  echo "max_requeues=$max_requeues"
  echo "sweep=($(quote "${command[@]}"))"
  cat <<'EOF'
# The warning signal goes to the tasks only. This shell is signalled when the job is ended.
trap 'exit 143' TERM
# The first task to save and exit must not take the others down.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 --label "${sweep[@]}"
status=$?
((status == 143)) || exit "$status"
# scontrol would also revive a job that has just been cancelled.
[[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]] || exit 143
if ((${SLURM_RESTART_COUNT:-0} >= max_requeues)); then
  echo "Unfinished after $max_requeues requeues. Submit the same command to go on." >&2
  exit 143
fi
scontrol requeue "$SLURM_JOB_ID"
EOF
}

config='' out='' partition='' dry_run=''
nodes=1 gpus=1 cpus=8 limit=4:00:00 grace=5 max_requeues=20
sets=()
extra=()

while (($#)); do
  case $1 in
    -h | --help) usage; exit ;;
    --dry-run) dry_run=1 ;;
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
        --out) out=$value ;;
        --nodes) nodes=$value ;;
        --gpus-per-node) gpus=$value ;;
        --cpus-per-node) cpus=$value ;;
        --time) limit=$value ;;
        --partition) partition=$value ;;
        --grace) grace=$value ;;
        --max-requeues) max_requeues=$value ;;
        --set)
          [[ $value == ?*=* ]] || die "--set takes KEY=VALUE, not '$value'"
          sets+=(--set "$value")
          ;;
        *) die "unknown option $option; options for sbatch go after --" ;;
      esac
      # Otherwise `--partition --dry-run` would submit for real.
      [[ $value && $value != --* ]] || die "$option needs a value"
      ;;
    -*) die "unknown option $1; options for sbatch go after --" ;;
    *)
      [[ ! $config ]] || die "unexpected argument '$1'; see --help"
      config=$1
      ;;
  esac
  shift
done

[[ $config ]] || die "give a config, such as configs/voronoi_sweep.py; see --help"
[[ -f $config ]] || die "'$config' is not a file"
[[ $out ]] || die "give --out, a folder that every node sees"
gpu_count=${gpus##*:}
check_count --nodes "$nodes" 1
check_count --gpus-per-node "$gpu_count" 0
check_count --cpus-per-node "$cpus" 1
check_count --grace "$grace" 1
check_count --max-requeues "$max_requeues" 0
((grace * 60 <= 65535)) || die "--grace is at most 1092 minutes"
limit_seconds=$(seconds "$limit")
# Slurm may signal a minute early, and takes a limit of 0 to mean none.
((limit_seconds == 0 || limit_seconds > (grace + 1) * 60)) ||
  die "--time $limit leaves no time to train before --grace $grace"

# A full path, so that srun cannot take the checkout's hcrl/ folder for the program.
if hcrl=$(command -v hcrl); then
  [[ $hcrl == /* ]] || hcrl=$PWD/$hcrl
elif [[ $dry_run ]]; then
  hcrl=hcrl
else
  die "hcrl is not on PATH: activate its environment"
fi

submit=(sbatch --job-name=hcrl "--nodes=$nodes" --ntasks-per-node=1 "--cpus-per-task=$cpus")
((gpu_count == 0)) || submit+=("--gpus-per-node=$gpus")
[[ ! $partition ]] || submit+=("--partition=$partition")
submit+=("--time=$limit" "--signal=TERM@$((grace * 60))" --requeue --open-mode=append)
submit+=(${extra[@]+"${extra[@]}"})
script=$(batch_script)

if [[ $dry_run ]]; then
  end=JOB
  while [[ $script == *$'\n'$end* ]]; do end=${end}_; done
  printf '%s\n' "$(quote "${submit[@]}") <<'$end'" "$script" "$end"
else
  command -v sbatch >/dev/null || die "sbatch is not on PATH"
  "${submit[@]}" <<<"$script"
fi
