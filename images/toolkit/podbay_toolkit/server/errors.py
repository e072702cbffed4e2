"""The error whose text a person sees in JupyterLab."""

from tornado.web import HTTPError


class ShownError(HTTPError):
    @property
    def log_message(self) -> str | None:
        """Jupyter sends this as it is, and Tornado's own would double each % of a file's name."""
        return self.get_message()
