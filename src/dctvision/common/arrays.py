"""A short name for NumPy's array type, for annotations."""

import numpy as np

Array = np.ndarray
