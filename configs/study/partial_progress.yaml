title: GRPO's partial progress, over horizon and starting competence
envs: [tool_chain, repo_repair, review_revise]
seeds: 5
compare_with_paper: true
common: eval.every=0
grid:
  env.horizon: [short, medium, long]
  warm_start.competence: [0.1, 0.2, 0.35, 0.5]
arms:
  grpo: algo=grpo
quick_preset:
  seeds: 2
  envs: [tool_chain]
