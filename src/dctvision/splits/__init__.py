"""Dividing a data set into training, validation and test images."""
