title: Cutting stalled episodes on ALFWorld
envs: [alfworld]
seeds: 10
common: >-
  train.iterations=14 train.lr_decay=false eval.every=2 eval.curve_episodes=70
  eval.splits.valid_unseen=null
curves: eval # a training batch understates success when its episodes are cut
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_cut: train.cut_stalls=true
  beacon_cut_patience_1: train.cut_stalls=true train.cut_patience=1
  beacon_lower_limit: env.kwargs.max_steps=22 +env.eval_kwargs.max_steps=30 # three quarters
  grpo: algo=grpo train.iterations=20
  grpo_cut: algo=grpo train.iterations=20 train.cut_stalls=true
quick_preset:
  seeds: 2
  only: [beacon, beacon_cut]
