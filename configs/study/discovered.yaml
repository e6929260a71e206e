title: Discovered milestones
envs:
  - tool_chain
  - repo_repair train.iterations=160 # these two take longer to learn
  - review_revise train.iterations=120
seeds: 10
common: eval.every=0 warm_start.competence=0.5 # discovery needs some successes
target: 0.7 # most arms level off just below 80% on RepoRepair
tuning:
  seeds: 3
  grid:
    train.lr: [0.002, 0.004]
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_discovered: segmentation=discovered
  beacon_outcome: segmentation=outcome # the null control, which discovery is measured against
  grpo: algo=grpo
quick_preset:
  seeds: 2
  envs: [tool_chain]
