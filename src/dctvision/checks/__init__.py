"""What images reveal without a trained classifier: copies, shortcuts and contexts."""
