"""Points Jupyter's pages at the gateway's copy of their scripts, whose address outlasts the session."""

from typing import Any

from tornado.web import RequestHandler

from podbay_toolkit import control

TOOLKITS_HEADER = "X-Podbay-Toolkits"
EXTENSIONS = "share/jupyter/labextensions"


def use_gateway_copy(handler: RequestHandler, page_config: dict[str, Any]) -> dict[str, Any]:
    """Change a page's addresses if the gateway has this very toolkit."""
    toolkit = control.path("toolkit")
    name = (toolkit / "etc/podbay/name").read_text()
    if name not in handler.request.headers.get(TOOLKITS_HEADER, "").split():
        return page_config
    front_end = page_config["fullStaticUrl"].rstrip("/").rpartition("/")[2]
    shared = {"fullStaticUrl": f"/static/{name}/{front_end}"}
    # All extensions load from one address, and only the sandbox has those that the workspace installed.
    if all((toolkit / EXTENSIONS / each["name"]).is_dir() for each in page_config["federated_extensions"]):
        shared["fullLabextensionsUrl"] = f"/static/{name}/extensions"
    return page_config | shared  # a copy, as Jupyter keeps the original for the next page
