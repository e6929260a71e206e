title: MiniGrid DoorKey
envs: [minigrid]
seeds: 10
first_seed: 10 # the shared settings were chosen with seeds 0 to 9 in view
common: eval.every=0
arms: # the others are compared with the first
  beacon: algo=beacon
  grpo: algo=grpo
  gigpo: algo=gigpo
  graph_milestones: algo=graph reward=milestones
  ppo_milestones: algo=ppo reward=milestones
  beacon_random: segmentation=random
  beacon_plus: algo=beacon_plus
  warm_start_only: train.iterations=0
quick_preset:
  seeds: 2
  only: [beacon, grpo]
