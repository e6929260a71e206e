# @package _global_
# What +experiment=best adds when the policy is an MLP.
policy:
  width: 256
  depth: 1
train:
  lr: 0.004
