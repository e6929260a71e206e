# How scripts/results.py makes each published table and picture.

jobs: # in the order of running; $OUT is the job's own folder, and $WORK holds all of them
  alfworld: beacon-rl study alfworld
  segmentation: beacon-rl study segmentation tuning.seeds=2
  partial-progress: beacon-rl study partial_progress
  simulated-stalls: >-
    beacon-rl detectors closed_loop.heed=[] out_dir=$OUT
    detector=[controller_unaided,controller,since_milestone,calibrated_cap,same_call,fingerprint,any_of_four,openhands,gemini]
  webshop: beacon-rl study webshop
  estimators: beacon-rl study estimators seeds=5 tuning.seeds=2
  scienceworld: beacon-rl study scienceworld
  discovered: beacon-rl study discovered tuning.seeds=2
  components: beacon-rl study components tuning.seeds=2
  dead-end: beacon-rl study dead_end
  traps: beacon-rl study traps grid.env.kwargs.lean=[0.9]
  audit-start: beacon-rl train warm_start.competence=0.5 train.iterations=0 run_dir=$OUT
  audit: beacon-rl audit $WORK/audit-start --out $OUT
  audit-agreement: python scripts/audit_agreement.py $WORK/estimators $WORK/dead-end $WORK/alfworld
  best: beacon-rl study best seeds=5 tuning.seeds=2
  cut-stalls: beacon-rl study cut_stalls tuning.seeds=2
  alfworld-stalls: >-
    beacon-rl detectors envs=[alfworld] closed_loop.heed=[] out_dir=$OUT
    detector=[controller_unaided,controller,since_milestone,calibrated_cap,same_call,fingerprint,any_of_four,openhands,gemini]
  stall-cases: >-
    python scripts/score_cases.py tests/stall_cases/batch-1.jsonl.gz tests/stall_cases/batch-2.jsonl.gz
    tests/stall_cases/batch-3.jsonl.gz tests/stall_cases/batch-4.jsonl.gz
    tests/stall_cases/batch-5.jsonl.gz tests/stall_cases/batch-6.jsonl.gz tests/stall_cases/batch-7.jsonl.gz
    --first - - - 893079f 24e3780 d0f2b7b 9f6ef7e --rivals
  public-logs: >-
    beacon-rl detectors $TRACES/swebench.jsonl.gz $TRACES/terminalbench.jsonl.gz $TRACES/intercode.jsonl.gz
    $TRACES/webshop.jsonl.gz $TRACES/taubench.jsonl.gz $TRACES/repairagent.jsonl.gz $TRACES/openhands.jsonl.gz
    out_dir=$OUT detector=[controller_unaided,same_call,openhands,gemini,calibrated_cap,profile_risk]
  partial-intercode: beacon-rl report --logs $TRACES/intercode.jsonl.gz --score-floor 0.67 --table logs
  training-speed: python scripts/benchmarks/bench_speed.py
  credit-speed: python scripts/benchmarks/bench_credit.py
  game-speed: python scripts/benchmarks/bench_games.py
  controller-speed: python scripts/benchmarks/bench_controller.py
  hook-time: python scripts/benchmarks/bench_hook.py
  light-install: python scripts/benchmarks/check_light_install.py
  lm-speed: python scripts/benchmarks/bench_lm.py
  smol-imitation: >-
    beacon-rl train-lm env=alfworld lm=smol warm_start.max_updates=150 train.iterations=0 run_dir=$OUT resume=true
  smol-controls: beacon-rl study smol_controls

blocks: # a table or a figure of the job's report, or else what the job printed
  readme-segmentation: {job: alfworld, table: steps, arms: "beacon,beacon_outcome,beacon_random,beacon_fixed,grpo"}
  partial-picture: {job: partial-progress, figure: partial}
  detector-curves: {job: simulated-stalls, figure: curves}

  alfworld-curves: {job: alfworld, figure: curves, arms: "beacon,beacon_plus,grpo,g2po,ppo_milestones"}
  alfworld: {job: alfworld, table: summary, warnings: true}
  alfworld-split: {job: alfworld, table: split, arms: "grpo,beacon"}
  alfworld-types: {job: alfworld, table: valid_seen-by-type, arms: "beacon,grpo,graft"}
  webshop-steps: {job: webshop, table: steps}
  webshop-final: {job: webshop, table: final, warnings: true}
  scienceworld: {job: scienceworld, table: summary, warnings: true}

  estimators-steps: {job: estimators, table: steps}
  estimators-final: {job: estimators, table: final, warnings: true}
  segmentation-steps: {job: segmentation, table: steps}
  segmentation-final: {job: segmentation, table: final, warnings: true}
  discovery: {job: discovered, table: discovery}
  components: {job: components, table: steps, warnings: true}
  dead-end-steps: {job: dead-end, table: steps}
  dead-end-final: {job: dead-end, table: final, warnings: true}
  traps: {job: traps, table: final, arms: "grpo,beacon,beacon_plus,g2po,ppo_milestones"}
  audit: {job: audit, figure: bias-and-noise}
  audit-agreement: {job: audit-agreement}
  best-steps: {job: best, table: steps}
  best-final: {job: best, table: final, warnings: true}
  cut-stalls: {job: cut-stalls, table: steps, warnings: true}
  partial-progress: {job: partial-progress, table: partial}

  simulated-stalls: {job: simulated-stalls, table: own-thresholds}
  simulated-stalls-tuned: {job: simulated-stalls, table: tuned}
  alfworld-stalls: {job: alfworld-stalls, table: own-thresholds}
  stall-cases: {job: stall-cases}
  public-logs: {job: public-logs, table: logs}
  public-logs-tuned: {job: public-logs, table: logs-tuned}
  partial-intercode: {job: partial-intercode}

  smol-imitation: {job: smol-imitation, listed: true}
  smol-controls: {job: smol-controls, table: success, warnings: true}
  lm-speed: {job: lm-speed}

  training-speed: {job: training-speed}
  credit-speed: {job: credit-speed}
  game-speed: {job: game-speed}
  controller-speed: {job: controller-speed}
  hook-time: {job: hook-time}
  light-install: {job: light-install}
