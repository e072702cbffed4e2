#!/usr/bin/env python3
"""Chromium, kept from hearing of changes to the machine's networks.

Chromium drops its pending requests whenever an address comes or goes, even those to localhost, and has no
switch for that. Tests beside it make Docker networks all the time. Run as a program, this file denies itself
the socket on which Linux announces such changes, then becomes Chromium.
"""

import errno
import os
import shutil
import socket
import sys


def installed():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def launch_options():
    """For Playwright. The path leads `env` to this Python, which has pyseccomp."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return {"executable_path": __file__, "env": os.environ | {"PATH": path}}


def _deny_route_sockets():
    from pyseccomp import ALLOW, EQ, ERRNO, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)
    family, protocol = Arg(0, EQ, socket.AF_NETLINK), Arg(2, EQ, socket.NETLINK_ROUTE)
    rules.add_rule(ERRNO(errno.EAFNOSUPPORT), "socket", family, protocol)
    rules.load()


if __name__ == "__main__":
    _deny_route_sockets()
    chromium = installed()
    os.execv(chromium, [chromium, *sys.argv[1:]])
