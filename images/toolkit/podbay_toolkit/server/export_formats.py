"""Lists the formats to which a notebook can be exported. Lab asks while it opens its first notebook.

Jupyter would import and try every exporter for that. So the toolkit's build runs this, and keeps the list.
"""

import json
import sys
from pathlib import Path

LISTING = Path(sys.prefix, "etc/podbay/export-formats.json")

if __name__ == "__main__":
    from nbconvert.exporters import get_export_names, get_exporter

    formats = {name: {"output_mimetype": get_exporter(name).output_mimetype} for name in get_export_names()}
    LISTING.write_text(json.dumps(formats))
