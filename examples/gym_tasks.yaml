# PYTHONPATH=examples beacon-rl study examples/gym_tasks.yaml
title: Continuous actions, pixels and missions
envs: # the settings were chosen on seed 100
  - gym_tasks:MountainCarHeights-v0 train.groups=2 train.iterations=35 train.lr=0.01
  - >-
    gym_tasks:BabyAIPixels-v0 policy=cnn train.groups=8 train.group_size=4 train.iterations=120
    train.entropy_bonus=0.3 train.epochs=2 train.lr=0.002
  - >-
    gym_tasks:BabyAIGoTo-v0 policy=cnn train.groups=8 train.group_size=4 train.iterations=80
    train.entropy_bonus=0.1
common: eval.every=0 eval.episodes=100
arms:
  beacon: algo=beacon
  untrained: train.iterations=0
seeds: 5
