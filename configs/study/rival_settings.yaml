# Every arm shares BEACON's discount, and only its learning rate is tuned. This asks whether the
# other defaults hold a rival back. Each variant has the learning rate of the arm above it.
title: The rivals' other settings
envs: [tool_chain]
seeds: 5
common: eval.every=0 warm_start.competence=0.5
arms: # the others are compared with the first
  beacon: algo=beacon
  grpo: algo=grpo
  grpo_divide_by_std: algo=grpo algo.divide_by_std=true
  gigpo: algo=gigpo
  gigpo_gamma_0.99: algo=gigpo algo.gamma=0.99
  ppo: algo=ppo
  ppo_gamma_0.99: algo=ppo algo.gamma=0.99
  ppo_gamma_0.99_lambda_0.95: algo=ppo algo.gamma=0.99 algo.smoothing=0.95
  ppo_fast_critic: algo=ppo train.critic_lr=0.01
quick_preset:
  seeds: 1
  only: [ppo, ppo_gamma_0.99]
