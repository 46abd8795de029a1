"""`python -m nearkin`."""

from nearkin.cli import run

if __name__ == "__main__":
    run()
