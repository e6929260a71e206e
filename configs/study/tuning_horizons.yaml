# As `tuning`, for the two arms of the `horizon` study on the shorter presets.
title: Learning rates on the shorter horizons
envs:
  - tool_chain env.horizon=short
  - tool_chain env.horizon=medium
  - repo_repair env.horizon=short
  - repo_repair env.horizon=medium
  - review_revise env.horizon=short
  - review_revise env.horizon=medium
seeds: 3
first_seed: 1000
common: eval.every=0 eval.episodes=8 warm_start.competence=0.35
tune: train.lr
grid:
  train.lr: [0.001, 0.003]
arms:
  beacon: algo=beacon
  grpo: algo=grpo
quick_preset:
  seeds: 1
  envs: [tool_chain env.horizon=short]
