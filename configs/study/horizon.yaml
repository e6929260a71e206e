title: BEACON's lead as the horizon grows, from the weak start
envs: [tool_chain, repo_repair, review_revise]
seeds: 5
common: eval.every=0 warm_start.competence=0.35 # the start that its rates were tuned for
grid:
  env.horizon: [short, medium, long]
arms: # the others are compared with the first
  beacon: algo=beacon
  grpo: algo=grpo
