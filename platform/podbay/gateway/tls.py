"""TLS to a sandbox, pinned to the certificate that its host reported."""

import ssl
from functools import lru_cache


@lru_cache(maxsize=4096)  # aiohttp reuses a connection only with the very same context
def trusting_only(certificate: str) -> ssl.SSLContext:
    """Make a TLS context that accepts this certificate and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # the one certificate says more than a name would
    context.load_verify_locations(cadata=certificate)
    return context
