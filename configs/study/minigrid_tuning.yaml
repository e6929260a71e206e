# As `tuning`. The command prints the tables for the environment's config.
title: Learning rate and entropy bonus on DoorKey
envs: [minigrid]
seeds: 5
first_seed: 1000
common: eval.every=0 eval.episodes=8
tune: train.lr
grid:
  train.lr: [0.002, 0.004, 0.008]
  train.entropy_bonus: [0, 0.1]
arms:
  beacon: algo=beacon
  grpo: algo=grpo
  gigpo: algo=gigpo
  graph_milestones: algo=graph reward=milestones
  ppo_milestones: algo=ppo reward=milestones
  beacon_random: segmentation=random
  beacon_plus: algo=beacon_plus
quick_preset:
  seeds: 1
  only: [beacon]
