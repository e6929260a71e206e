title: The best recipe
envs: [alfworld, tool_chain, repo_repair, review_revise, minigrid]
seeds: 10
first_seed: 100 # no choice was made on these seeds
common: eval.every=0
arms: # the others are compared with the first
  beacon: algo=beacon
  best: +experiment=best
quick_preset:
  seeds: 2
  envs: [tool_chain]
