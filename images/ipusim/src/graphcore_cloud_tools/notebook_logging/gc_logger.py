"""The usage logger's newer name."""

from gc_logger import load_ipython_extension, unload_ipython_extension

__all__ = ["load_ipython_extension", "unload_ipython_extension"]
