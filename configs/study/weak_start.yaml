# The hard case: from this start, about 1% of the episodes succeed. The rates come from
# beacon-rl study tuning env=tool_chain warm_start.competence=0.35 'only=[beacon,grpo,ppo_milestones]'
title: Learning from a weak start
envs: [tool_chain]
seeds: 10
common: eval.every=0 warm_start.competence=0.35
arms: # the others are compared with the first
  beacon: algo=beacon train.lr=0.004
  grpo: algo=grpo train.lr=0.001
  ppo_milestones: algo=ppo reward=milestones train.lr=0.004
