"""The one exception for faults that the user can mend."""


class FastsurfError(Exception):
    """Names its cause in plain words, so the command line prints it without a traceback."""
