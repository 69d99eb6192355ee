"""What the numerical layers share: the array type, seeded draws, and devices."""
