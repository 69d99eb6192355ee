"""The algebra of coefficient blocks. Everything exported here works on any device."""

from dctvision.dct.algebra import from_dft, merge_blocks, split_blocks, subband_resize, to_dft
from dctvision.dct.tiles import from_planes, to_planes

__all__ = [
    "from_dft",
    "from_planes",
    "merge_blocks",
    "split_blocks",
    "subband_resize",
    "to_dft",
    "to_planes",
]
