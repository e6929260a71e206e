# GRPO ignores milestones, so its three arms play the same episodes, and only count them differently.
title: Definitions of a milestone on ALFWorld
envs: [alfworld]
seeds: 5
common: train.iterations=25 train.lr_decay=false
arms:
  beacon: algo=beacon
  beacon_walkthrough: algo=beacon env.kwargs.milestones=walkthrough
  grpo: algo=grpo
  grpo_goal: algo=grpo env.kwargs.milestones=goal
  grpo_walkthrough: algo=grpo env.kwargs.milestones=walkthrough
quick_preset:
  seeds: 1
