# beacon_rl/experiments/detectors/config.py holds every key, with its default.
defaults:
  - detectors_schema
  - detector:
      - fixed_cap
      - budget_cap
      - calibrated_cap
      - same_call
      - same_error
      - fingerprint
      - any_of_four
      - compaction_spin
      - openhands
      - gemini
      - since_milestone
      - since_fresh
      - profile_risk
      - controller_unaided
      - controller
  - _self_
