title: BEACON against GRPO, with SmolLM2-135M on ALFWorld
trainer: lm
envs: [alfworld]
seeds: 3
common: lm=smol train.iterations=16 # every run begins from the same warm start
tuning:
  seeds: 1
  grid:
    train.lr: [0.0003, 0.0009]
arms: # the others are compared with the first
  grpo: algo=grpo train.lr=0.0003 # the search picks 0.0009, which can ruin GRPO on other seeds
  beacon: algo=beacon
  beacon_sharp: algo=beacon algo.gamma=0.7 algo.weight=10 # as in +experiment=smol_alfworld
