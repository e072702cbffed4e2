"""The error whose text a person sees in JupyterLab."""

from tornado.web import HTTPError


class ShownError(HTTPError):
    """An HTTP error whose message reaches the browser unchanged."""

    @property
    def log_message(self) -> str | None:
        """The message as it was given. Tornado's own would double each % of a file's name."""
        return self.get_message()
