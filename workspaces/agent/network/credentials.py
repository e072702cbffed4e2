"""Takes the operator's credentials out of addresses, and out of text that quotes them."""

import re

# A user name and password, and the token that conda's channels carry in their path.
_CREDENTIALS = r'(://)[^/ "]*@|(/)t/[^/ "]+/'


def without_credentials(text: str) -> str:
    """Remove the credentials of every URL in a text."""
    return re.sub(_CREDENTIALS, r"\1\2", text)


def public_address(address: str) -> str:
    """Remove the credentials and the query of one address, which may lack its scheme, as a proxy's can."""
    scheme, separator, rest = address.rpartition("://")
    # People write `/` and `?` in passwords unescaped, so all before the last `@` goes.
    return without_credentials(scheme + separator + rest.rpartition("@")[2].partition("?")[0])
