"""`python app.py` is the `prunescope` command."""

from prunescope.app.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
