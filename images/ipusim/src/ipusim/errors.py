"""What the core raises. Each front end turns these into its own framework's errors."""


class SimulatorError(Exception):
    """Its text is meant for the user: a cause and a remedy."""


class AcquireError(SimulatorError):
    """No device of the size asked for could be had."""

    def __init__(self, message: str, *, busy: bool) -> None:
        super().__init__(message)
        self.busy = busy


class DoesNotFitError(SimulatorError):
    """A model's estimated memory is more than an IPU has."""


class ExecutableError(SimulatorError):
    """A file is not an executable that this simulator can load."""
