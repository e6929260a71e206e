# Every arm starts from the same rates, on seeds that no other study uses, and its rates widen until
# the best lies inside them. Only training games are played.
title: Learning rates on ALFWorld
envs: [alfworld]
seeds: 3
first_seed: 1000
common: >-
  train.iterations=25 train.lr_decay=false eval.episodes=1 env.eval_kwargs.split=train
  eval.splits.valid_seen=null eval.splits.valid_unseen=null
tune: train.lr
grid:
  train.lr: [0.01, 0.02]
arms:
  beacon: algo=beacon
  beacon_plus: algo=beacon_plus
  grpo: algo=grpo
  gigpo: algo=gigpo
  ppo: algo=ppo
  grpo_milestones: algo=grpo reward=milestones
  gigpo_milestones: algo=gigpo reward=milestones
  ppo_milestones: algo=ppo reward=milestones
  graph_milestones: algo=graph reward=milestones
  beacon_random: segmentation=random
  beacon_fixed: segmentation=fixed
  beacon_random_matched: segmentation=random_matched
  beacon_walkthrough: env.kwargs.milestones=walkthrough
quick_preset:
  seeds: 1
  only: [beacon, grpo]
