title: Discovered milestones
envs: # from starts at which GRPO learns; as in the studies `alfworld` and `estimators`
  - alfworld train.iterations=25 train.lr_decay=false
  - tool_chain warm_start.competence=0.5
  - repo_repair warm_start.competence=0.5
  - review_revise warm_start.competence=0.5
seeds: 10
common: eval.every=0
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_discovered: segmentation=discovered
  grpo: algo=grpo
quick_preset:
  seeds: 2
  envs: [tool_chain warm_start.competence=0.5]
