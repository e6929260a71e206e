# The recipe changes the batches and the network as well as the estimator, so its rivals get those too.
title: The best recipe
envs: [tool_chain, repo_repair train.iterations=160]
seeds: 10
first_seed: 100 # no choice was made on these seeds
common: eval.every=0
target: 0.7 # BEACON levels off just below 80% on RepoRepair
tuning:
  seeds: 3
  grid:
    train.lr: [0.002, 0.004]
arms: # the others are compared with the first
  beacon: algo=beacon
  best: +experiment=best
  best_with_beacon: +experiment=best algo=beacon
  best_with_ppo_milestones: +experiment=best algo=ppo reward=milestones
quick_preset:
  seeds: 2
  envs: [tool_chain]
