title: The terms of beacon_plus, within the best recipe
envs:
  - tool_chain
  - repo_repair
  - review_revise
  - minigrid
  - tool_chain +env.kwargs.dead_end=2 # two milestones can be had early, at the cost of the task
seeds: 5
first_seed: 2000 # these seeds guided the design
common: +experiment=best train.iterations=50 eval.every=0 eval.episodes=128
arms: # the others are compared with the first
  whole: algo=beacon_plus
  no_shortcut: algo.shortcut_weight=0
  no_stale_cost: algo.stale_cost=0
  no_exploration: algo.explore_weight=0
  no_outcome_term: algo.outcome_weight=0
quick_preset:
  seeds: 2
  envs: [tool_chain]
