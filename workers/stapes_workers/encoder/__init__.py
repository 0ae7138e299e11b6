"""Training and scoring the encoders that a search evolves."""
