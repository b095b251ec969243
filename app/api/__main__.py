"""The entry point of `python -m solopix`."""

from solopix.app.cli.main import main

if __name__ == "__main__":
    main()
