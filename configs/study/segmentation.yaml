title: Structural against arbitrary segmentation
envs:
  - tool_chain
  - repo_repair train.iterations=160 # these two take longer to learn
  - review_revise train.iterations=120
seeds: 10
common: eval.every=0 warm_start.competence=0.5 # a start from which GRPO learns
target: 0.7 # most arms level off just below 80% on RepoRepair
tuning:
  seeds: 3
  grid:
    train.lr: [0.002, 0.004]
arms: # the others are compared with the first
  structural: segmentation=structural
  outcome: segmentation=outcome # the null control
  random: segmentation=random
  fixed: segmentation=fixed
  random_matched: segmentation=random_matched
  dropout: segmentation=dropout
  noisy: segmentation=noisy
  none: segmentation=none
quick_preset:
  seeds: 2
  envs: [tool_chain, repo_repair, review_revise]
