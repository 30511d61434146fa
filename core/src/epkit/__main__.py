"""`python -m epkit`."""

from epkit.cli import main

if __name__ == "__main__":
    main(prog_name="epkit")
