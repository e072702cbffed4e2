"""Writes load-guard.js into the pages of Lab and Notebook, ahead of their own scripts."""

from jinja2.ext import Extension
from jupyter_server.serverapp import ServerApp

from podbay_toolkit import control

FIRST_SCRIPT = "<script defer"


class LoadGuard(Extension):
    """A Jinja extension that puts the script into each template as it is loaded."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        script = (control.path("toolkit") / "etc/podbay/load-guard.js").read_text()
        guard = "<script>{% raw %}" + script + "{% endraw %}</script>"
        return source.replace(FIRST_SCRIPT, guard + FIRST_SCRIPT, 1)


def guard_pages(server: ServerApp) -> None:
    """Add the guard to both front ends. Call it once all of Jupyter's extensions have loaded."""
    for front_end in ("lab", "notebook"):
        server.web_app.settings[f"{front_end}_jinja2_env"].add_extension(LoadGuard)
