"""`python -m tracerig`."""

import sys

from tracerig.cli import main

sys.exit(main())
