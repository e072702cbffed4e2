"""The MkDocs plug-in that fills in the reference, and gives the theme the console's style."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File, Files

from podbay.manual.reference import api, client, settings

CONSOLE_STATIC = Path(__file__).parent.parent / "console/static/podbay"
GENERATORS = {"settings": settings.markdown, "client": client.markdown, "api": api.markdown}


class Plugin(BasePlugin):
    """The plug-in that `mkdocs.yml` names `podbay`."""

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        """Add the console's style sheet and logo to the site."""
        for name in ("podbay.css", "logo.svg"):
            files.append(File.generated(config, name, abs_src_path=str(CONSOLE_STATIC / name)))
        return files

    def on_page_markdown(self, markdown: str, /, **context: Any) -> str:
        """Replace each `<!-- generated: NAME -->` with that part of the reference."""
        return re.sub(r"<!-- generated: (\w+) -->", lambda marker: GENERATORS[marker[1]](), markdown)
