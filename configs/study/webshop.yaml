title: WebShop, from text
envs: [webshop]
seeds: 5
common: policy=text train.iterations=80
target: 0.65 # the best arms level off a little above 70%
tuning:
  seeds: 2
  grid:
    train.lr: [0.0015, 0.003]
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
  beacon_random: segmentation=random segmentation.cuts=7 # about every other step, as milestones come here
  beacon_fixed: segmentation=fixed segmentation.every=2
  warm_start: train.iterations=0
  script: script
quick_preset:
  seeds: 2
  only: [beacon, grpo, beacon_outcome, script]
  common: policy=text train.iterations=16 train.groups=8
  target: 0.55
