"""Fills an empty database with one running session, and prints its base path and its owner's token.

Usage: python -m tests.benchmarks.seed_gateway PORT_OF_ITS_SERVER
"""

import sys

from django.core.management import call_command

from podbay.services.boot import setup_django
from podbay.settings.config import config


def main(port):
    config().control_dir.mkdir()
    setup_django()
    from podbay.accounts import tokens
    from podbay.web import links
    from tests.support.world import World
    from workspaces.models import Endpoint, Session

    call_command("migrate", verbosity=0)
    world = World()
    world.host()
    world.session()
    world.settle()
    Endpoint.objects.update(port=port)
    print(links.base_path(Session.objects.get()), tokens.issue(world.user(), "benchmark")[1])


if __name__ == "__main__":
    main(int(sys.argv[1]))
