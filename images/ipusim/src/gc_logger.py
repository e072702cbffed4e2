"""A stand-in for Graphcore's usage logger, which its notebooks load. It records and sends nothing."""


def load_ipython_extension(shell: object) -> None:
    pass


def unload_ipython_extension(shell: object) -> None:
    pass
