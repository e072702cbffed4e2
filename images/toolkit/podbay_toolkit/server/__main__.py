import gc

from podbay_toolkit.server import lazy_imports, spare_process

spare_process.start()
lazy_imports.install()
gc.disable()  # until the server is up: imports make much to look through, and little to collect

from podbay_toolkit.server.app import main  # noqa: E402  (takes a second, which the spare puts to use)

main()
