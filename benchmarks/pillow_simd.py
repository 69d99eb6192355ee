"""The Pillow-SIMD peer. It cannot be installed beside Pillow, so it runs in a Python of its own.

For each line of file names on stdin, it makes a batch of random crops and answers with a line.
"""

import json
import sys

from PIL import Image, ImageOps

for line in sys.stdin:
    size, jobs = json.loads(line)
    batch = []
    for path, (x, y, w, h), flip in jobs:
        picture = Image.open(path)
        picture.draft("RGB", (picture.width * size // w, picture.height * size // h))
        scale = picture.decoderconfig[0] if picture.decoderconfig else 1
        box = tuple(edge / scale for edge in (x, y, x + w, y + h))
        picture = picture if picture.mode == "RGB" else picture.convert("RGB")
        picture = picture.resize((size, size), Image.BILINEAR, box)
        batch.append((ImageOps.mirror(picture) if flip else picture).tobytes())
    print(flush=True)
