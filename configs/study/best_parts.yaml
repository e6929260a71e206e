title: The parts of the best recipe
envs: [tool_chain, repo_repair]
seeds: 5
first_seed: 100
common: +experiment=best eval.every=0
arms: # the others are compared with the first
  best: algo=beacon_plus
  with_beacon: algo=beacon
  default_network: policy.width=64 policy.depth=2
  constant_rate: train.lr_decay=false
quick_preset:
  seeds: 2
  envs: [tool_chain]
