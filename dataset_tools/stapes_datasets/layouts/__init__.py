"""Ways to tell each file's label, speaker and part of the split."""
