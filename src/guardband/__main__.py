"""The command line, as ``python -m guardband``."""

from guardband._cli import main

if __name__ == "__main__":
    main()
