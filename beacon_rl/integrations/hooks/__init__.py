"""The stall controller as a hook of Claude Code, Codex or Gemini CLI.

A new process starts for each event, so an event that needs no controller imports none. That is
also why these modules use neither `typing` nor `dataclasses` at run time.
"""
