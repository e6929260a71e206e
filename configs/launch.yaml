# One job of a study. For Slurm: hydra/launcher=submitit_slurm hydra.launcher.partition=...
defaults:
  - override hydra/launcher: joblib
  - override hydra/hydra_logging: disabled
  - override hydra/job_logging: disabled
  - _self_

job: 0

hydra:
  output_subdir: null
  sweep:
    dir: . # each worker makes this folder, and writes nothing in it
    subdir: .
