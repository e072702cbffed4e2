"""Exports a notebook as PDF with pandoc and Typst, which together are a fraction of LaTeX's size."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters import Exporter

EXPORT_SECONDS = 300


class PdfExporter(Exporter):
    """Stands in for nbconvert's own."""

    export_from_notebook = "PDF"
    output_mimetype = "application/pdf"

    def _file_extension_default(self) -> str:
        return ".pdf"

    def from_notebook_node(
        self, nb: nbformat.NotebookNode, resources: dict[str, Any] | None = None, **kwargs: Any
    ) -> tuple[bytes, dict[str, Any]]:
        notebook, resources = super().from_notebook_node(nb, resources, **kwargs)
        toolkit, folder = Path(sys.prefix), Path(resources["metadata"].get("path") or ".").absolute()
        command: list[str | Path] = [
            *(toolkit / "bin/pandoc", "--from=ipynb", "--output=notebook.pdf", f"--resource-path={folder}"),
            f"--pdf-engine={toolkit / 'bin/typst'}",
            "--pdf-engine-opt=--root=/",  # pandoc names pictures by their whole paths
            f"--lua-filter={toolkit / 'etc/podbay/pdf.lua'}",
            "--variable=mainfont:Libertinus Serif",
        ]
        with tempfile.TemporaryDirectory() as scratch:
            content = nbformat.writes(notebook).encode()
            done = subprocess.run(
                command, input=content, cwd=scratch, capture_output=True, timeout=EXPORT_SECONDS
            )
            if done.returncode:
                raise RuntimeError(
                    f"The PDF could not be made: {done.stderr.decode(errors='replace')[-1000:]}"
                )
            return Path(scratch, "notebook.pdf").read_bytes(), resources | {"output_extension": ".pdf"}
