"""The failures that a user can meet. Each message names the cause, the place and the remedy."""


class StandfastError(Exception):
    """A failure with a message for the user. The command exits 1."""


class InputError(StandfastError, ValueError):
    """A program, data set or option that cannot be used. The command exits 2."""


class ToolchainError(StandfastError):
    """CmdStan, a compiler or Quarto is missing, or failed."""


class FitError(StandfastError):
    """A method gave no draws. The message is the cause."""


class UnsupportedProgram(StandfastError):
    """Valid Stan that the in-process engine cannot run."""
