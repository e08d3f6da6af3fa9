"""`python -m standfast` is the command."""

from standfast.cli.main import main

if __name__ == "__main__":
    main()
