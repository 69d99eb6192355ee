"""Accuracy and shift, with the intervals that are needed to judge them."""
