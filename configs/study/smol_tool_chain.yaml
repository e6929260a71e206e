title: BEACON against GRPO, with SmolLM2-135M on ToolChain
trainer: lm
envs: [tool_chain]
seeds: 3
common: lm=smol train.iterations=10 eval.episodes=64 # every run begins from the same warm start
tuning:
  seeds: 1
  grid:
    train.lr: [0.0003, 0.0009]
arms: # the others are compared with the first
  grpo: algo=grpo
  beacon: algo=beacon
