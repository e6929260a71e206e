"""What the controller tells the agent, and a person."""
