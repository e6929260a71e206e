# Verifiers for verl's agent loop. This file is needed only if the tools do not report milestones.
- name: beacon_tool_agent
  _target_: beacon_rl.integrations.verl.BeaconToolAgentLoop
  milestones:
    order found:
      _target_: beacon_rl.runtime.verifiers.returns_json
      tool: find_order
      fields: {order: 7}
