"""Takes the operator's credentials out of addresses, and out of text that quotes them."""

import re

# A user name and password, and the token that conda's channels carry in their path.
CREDENTIALS = r'(://)[^/ "]*@|(/)t/[^/ "]+/'


def without_credentials(text: str) -> str:
    """`text` with the credentials of every URL in it left out."""
    return re.sub(CREDENTIALS, r"\1\2", text)


def public_address(address: str) -> str:
    """One address, which may lack its scheme as a proxy's can, with no credentials and no query."""
    scheme, separator, rest = address.rpartition("://")
    # People write `/` and `?` in passwords unescaped, so all before the last `@` goes.
    return without_credentials(scheme + separator + rest.rpartition("@")[2].partition("?")[0])
