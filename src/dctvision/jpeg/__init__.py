"""From bytes to coefficients, following ITU-T T.81."""
