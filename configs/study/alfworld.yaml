title: ALFWorld, from text
envs: [alfworld]
seeds: 5
common: policy=text train.iterations=60
tuning:
  seeds: 3 # with one, an arm can get a rate that ruins it on other seeds
  grid:
    train.lr: [0.003, 0.006]
arms: # the others are compared with the first
  beacon: algo=beacon
  beacon_plus: algo=beacon_plus
  grpo: algo=grpo
  gigpo: algo=gigpo
  g2po: algo=g2po
  graft: algo=graft
  procredit: algo=procredit
  ppo_milestones: algo=ppo reward=milestones
  beacon_outcome: segmentation=outcome # the null control
  beacon_random: segmentation=random
  beacon_fixed: segmentation=fixed
  warm_start: train.iterations=0
  script: script
quick_preset:
  seeds: 2
  only: [beacon, grpo, beacon_outcome, script]
  common: policy=text train.iterations=20 train.groups=8
  target: 0.4
