# @package _global_
# As the released run_alfworld.sh.
algo:
  weight: 10.0
  gamma: 0.9
eval:
  episodes: null # each game once; the released script draws 128
  curve_episodes: 140
env:
  kwargs:
    max_steps: 30
