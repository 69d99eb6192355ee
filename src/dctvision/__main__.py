"""`python -m dctvision`, which is what `torchrun -m` runs."""

import sys

from dctvision.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
