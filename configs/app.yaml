# @package _global_
# Hydra's settings for `train` and `train-lm`. A job's output folder is its run folder.
hydra:
  run:
    dir: ${run_folder:}
  sweep:
    dir: runs/sweep-${now:%Y%m%d-%H%M%S-%f}
    subdir: ${hydra.job.num}
  output_subdir: null # the run folder holds the config, and a refused command must not replace it
  job:
    name: train
  job_logging:
    handlers:
      file:
        delay: true # no train.log unless something is logged
    loggers: # these would print each call to the Hub, and the first search for fonts
      httpx: {level: WARNING}
      httpx2: {level: WARNING}
      matplotlib: {level: WARNING}
