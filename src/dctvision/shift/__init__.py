"""Context shift: splits, duplicates, the NI index and scores by group."""
