"""What the controller knows about a run, and its stored form."""
