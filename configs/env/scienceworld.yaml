# @package _global_
# Three short tasks, at a budget that a CPU can afford.
defaults:
  - override /policy: text
env:
  id: beacon/ScienceWorld-v0
  kwargs:
    tasks: [find-non-living-thing, find-plant, lifespan-longest-lived]
    simplifications: easy
    verbs: [go, teleport, focus, pick, move]
    max_steps: 10
    max_commands: 2048
  eval_kwargs: {fold: test}
  max_parallel: 16
warm_start:
  competence: 0.45
  episodes: 24
  noise: 0
train:
  iterations: 20
  groups: 4
  group_size: 4
  tuned_lr: {default: 1e-2} # for policy=command_scorer; see policy/tuned
eval:
  episodes: 48
  every: 0
