title: Estimators, with and without milestone rewards
envs:
  - tool_chain
  - repo_repair train.iterations=160 # these two take longer to learn
  - review_revise train.iterations=120
seeds: 10
common: eval.every=0 warm_start.competence=0.5 # a start from which GRPO learns
target: 0.7 # most arms level off just below 80% on RepoRepair
tuning:
  seeds: 3
  grid:
    train.lr: [0.002, 0.004]
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_plus: algo=beacon_plus
  grpo: algo=grpo
  gigpo: algo=gigpo
  g2po: algo=g2po
  graft: algo=graft
  procredit: algo=procredit
  ppo: algo=ppo
  grpo_milestones: algo=grpo reward=milestones
  gigpo_milestones: algo=gigpo reward=milestones
  ppo_milestones: algo=ppo reward=milestones
  graph_milestones: algo=graph reward=milestones
quick_preset:
  seeds: 2
  envs: [tool_chain]
