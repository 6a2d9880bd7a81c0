"""``python -m deployrt``."""

import sys

from deployrt.cli import main

if __name__ == "__main__":
    sys.exit(main())
