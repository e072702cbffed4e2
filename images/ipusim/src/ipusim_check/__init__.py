"""`ipusim check`: runs a program as far as its PopTorch models compile, and says if IPUs would take them."""


class Stop(BaseException):
    """Ends the program that is being checked. Its `except Exception` does not catch this.

    The text says why the check is incomplete, and is empty if it is not.
    """
