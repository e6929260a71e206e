title: BEACON, GRPO and two controls, with SmolLM2-135M on ALFWorld
trainer: lm
envs: [alfworld]
seeds: 5
# Every run begins from one warm start, which is long enough that GRPO has successes to learn from.
# Batches have the paper's size. The last three keys only make a GPU faster.
common: >-
  lm=smol warm_start.max_updates=70
  train.iterations=10 train.groups=16 train.group_size=8 train.minibatches=16
  env.max_parallel=140 lm.tokens_per_pass=6144 lm.checkpoint_activations=false
# Each rate is the best of 0.0001, 0.0003 and 0.0009 (docs/results/language-models.md).
arms: # the others are compared with the first
  grpo: algo=grpo train.lr=0.0001
  beacon: algo=beacon train.lr=0.0009
  beacon_outcome: algo=beacon segmentation=outcome train.lr=0.0009 # the null control
  beacon_fixed: algo=beacon segmentation=fixed train.lr=0.0003
  beacon_plus: algo=beacon_plus train.lr=0.0003
  # The rival at the other two rates, because one tuning run may mislead.
  grpo_higher_rate: algo=grpo train.lr=0.0003
  grpo_highest_rate: algo=grpo train.lr=0.0009
