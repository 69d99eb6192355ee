"""From a JPEG file's bytes to its DCT coefficients, following the standard, ITU-T T.81.

A JPEG stores each component (brightness, and usually two of colour) as blocks of 8x8 coefficients.
The blocks that cover one small rectangle of the picture stand together, and are called an MCU, or
minimum coded unit. Within a block, the coefficients run from low frequencies to high along a path
called the zigzag. The first is the DC coefficient, which is stored as its difference from the one
in the block before (the predictor). The other 63 are the AC coefficients. A scan is one
Huffman-coded pass over the picture. Most files have one, and progressive files have several.
"""
