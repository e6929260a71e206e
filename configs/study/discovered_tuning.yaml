# As the study `tuning`. Until it has found a milestone, this arm is close to GRPO, so it cannot
# borrow BEACON's rate where that is many times GRPO's.
title: The learning rate with discovered milestones
envs: [review_revise]
seeds: 4
first_seed: 1000
common: eval.every=0 eval.episodes=8 warm_start.competence=0.5
tune: train.lr
grid:
  train.lr: [0.002, 0.004]
arms:
  beacon_discovered: segmentation=discovered
quick_preset:
  seeds: 1
