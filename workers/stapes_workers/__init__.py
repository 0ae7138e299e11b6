"""Train, quantise and score one candidate."""
