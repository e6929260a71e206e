title: Does cutting harm tasks that need searching, escalating or waiting?
envs: [repo_repair, review_revise, tool_chain +env.kwargs.transient_repeats=6]
seeds: 10
common: warm_start.competence=0.5 eval.every=0
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_cut: train.cut_stalls=true
quick_preset:
  seeds: 2
  envs: [review_revise]
