"""Classifiers that take tiles: converted from timm, or as the two papers define them."""
