# The hard case: from this start, about 1% of the episodes succeed. Its rates come from
# `beacon-rl study tuning warm_start.competence=0.35 out=runs/tuning_weak`.
title: Learning from a weak start
envs: [tool_chain, repo_repair, review_revise]
seeds: 10
common: eval.every=0 warm_start.competence=0.35
arms: # the others are compared with the first
  beacon: algo=beacon
  grpo: algo=grpo
  ppo: algo=ppo
  ppo_milestones: algo=ppo reward=milestones
  beacon_random: segmentation=random
quick_preset:
  seeds: 2
  envs: [tool_chain]
