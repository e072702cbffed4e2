"""Tie each OpenID Connect subject to the issuer that last signed it in, as `oidc_provider` does."""

import hashlib
import json
from typing import Any

from django.db import migrations


def tie(apps: Any, schema_editor: Any) -> None:
    for account in apps.get_model("socialaccount", "SocialAccount").objects.all():
        identity = [account.extra_data.get("id_token", {}).get("iss", ""), account.uid]
        account.uid = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        account.save(update_fields=["uid"])


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_rate_limit_table"),
        ("socialaccount", "0006_alter_socialaccount_extra_data"),
    ]
    operations = [migrations.RunPython(tie)]
