"""python -m gpulinalg"""

import sys

from gpulinalg._cli import main

if __name__ == "__main__":
    sys.exit(main())
