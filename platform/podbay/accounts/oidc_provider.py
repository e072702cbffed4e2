"""allauth's OpenID Connect provider, with identities that name their issuer."""

import hashlib
import json
from typing import Any

from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider


class Provider(OpenIDConnectProvider):
    package = OpenIDConnectProvider.get_package()  # where allauth looks for the routes

    def extract_uid(self, data: dict[str, Any]) -> str:
        """Identify a person by issuer and subject.

        A subject is unique only within its issuer. Hashed, as the pair may not fit the column.
        """
        identity = [data.get("id_token", {}).get("iss", ""), super().extract_uid(data)]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()
