# ScienceWorld is slow, so a run has only a few hundred episodes.
title: ScienceWorld, three short tasks, from text
envs: [scienceworld]
seeds: 5
common: policy=text
target: 0.3
tuning:
  grid:
    train.lr: [0.002, 0.004]
arms: # the others are compared with the first
  beacon: algo=beacon
  grpo: algo=grpo
  ppo_milestones: algo=ppo reward=milestones
  warm_start: train.iterations=0
  script: script
quick_preset:
  seeds: 1
  only: [beacon, script]
