"""Errors, settings, validation and file input shared by every other package."""

import logging

# Without a handler, Python would print the library's warnings a second time in a user's script.
logging.getLogger("solopix").addHandler(logging.NullHandler())
