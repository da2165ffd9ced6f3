"""Let `python -m assumptio` stand in for the command."""

from assumptio.cli import main

if __name__ == "__main__":
    main()
