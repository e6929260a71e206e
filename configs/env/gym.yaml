# Any Gymnasium environment: env=gym env.id=ID, or env=ID for short.
id: ???
