title: The paper's claim, with SmolLM2-135M on ALFWorld
trainer: lm
envs: [alfworld]
seeds: 5
# Every run begins from one warm start, which is long enough that GRPO has successes to learn from.
# Batches have the paper's size. The last three keys only make a GPU faster.
common: >-
  lm=smol warm_start.max_updates=70
  train.iterations=16 train.groups=16 train.group_size=8 train.minibatches=16
  env.max_parallel=140 lm.tokens_per_pass=6144 lm.checkpoint_activations=false
tuning:
  seeds: 1
  grid:
    train.lr: [0.0001, 0.0003, 0.0009]
arms: # the others are compared with the first
  grpo: algo=grpo
  beacon: algo=beacon
  beacon_outcome: algo=beacon segmentation=outcome # the null control
  beacon_fixed: algo=beacon segmentation=fixed
  beacon_plus: algo=beacon_plus
