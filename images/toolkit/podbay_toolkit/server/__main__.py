from podbay_toolkit.server import spare_process

spare_process.start()

from podbay_toolkit.server.app import main  # noqa: E402  (takes a second, which the spare puts to use)

main()
