# @package _global_
defaults:
  - override /policy: command_scorer
env:
  id: beacon/ALFWorld-v0
  kwargs:
    split: train
    max_steps: 30
    engine: fast
    milestones: state
  eval_kwargs: {split: valid_seen}
warm_start:
  competence: 0.15
  episodes: 32
  noise: 0.1
train:
  iterations: 40
  tuned_lr: {default: 0.02}
eval:
  episodes: 140
  every: 0
