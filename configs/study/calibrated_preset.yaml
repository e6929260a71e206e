title: The preset calibrated to the paper's partial-progress band
envs: [tool_chain_calibrated]
seeds: 5
first_seed: 10 # not those that it was picked on
compare_with_paper: true
common: eval.every=0
arms:
  grpo: algo=grpo
  beacon: algo=beacon
