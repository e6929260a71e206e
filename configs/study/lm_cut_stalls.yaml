title: Cutting stalled episodes of the tiny language model
trainer: lm
envs: [tool_chain]
seeds: 5
common: >-
  warm_start.competence=0.5 train.iterations=10 lm.reply_tokens=4 eval.every=0 eval.episodes=128
  train.lr=0.0004
arms:
  uncut: train.cut_stalls=false
  cut: train.cut_stalls=true train.cut_patience=2
  lower limit: lm.train_turns=16 # three quarters of the task's 21
