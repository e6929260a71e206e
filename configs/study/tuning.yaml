# Every arm starts from the same rates, on seeds that no other study uses, and its rates widen until
# the best lies inside them. The command prints each environment's table of rates.
title: Learning rates
envs: [tool_chain, repo_repair, review_revise]
seeds: 4
first_seed: 1000
common: eval.every=0 eval.episodes=8 warm_start.competence=0.5
tune: train.lr
grid:
  train.lr: [0.002, 0.004]
arms:
  beacon: algo=beacon
  beacon_plus: algo=beacon_plus
  grpo: algo=grpo
  gigpo: algo=gigpo
  ppo: algo=ppo
  graph: algo=graph
  grpo_milestones: algo=grpo reward=milestones
  gigpo_milestones: algo=gigpo reward=milestones
  ppo_milestones: algo=ppo reward=milestones
  graph_milestones: algo=graph reward=milestones
  beacon_random: segmentation=random
  beacon_fixed: segmentation=fixed
  beacon_random_matched: segmentation=random_matched
quick_preset:
  seeds: 1
  envs: [tool_chain]
  only: [beacon, grpo]
