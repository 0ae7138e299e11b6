"""Cross-validation: a search or a trial for each model in each fold, and their table."""
