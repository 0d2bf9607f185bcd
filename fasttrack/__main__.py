"""`python -m fasttrack` is the same as `fasttrack`."""

import sys

from fasttrack.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
