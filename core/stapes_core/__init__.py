"""What every part shares: messages, genomes, strategies and the controller's client."""
