"""The `bucketry` command, also run as `python -m bucketry`."""

import signal
import sys

from bucketry import _native


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would add a traceback once it returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["bucketry", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
