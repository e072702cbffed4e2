"""Podbay's own settings on a scratch folder. PODBAY_TEST_DATABASE_URL runs the same tests on PostgreSQL."""

import atexit
import os
import shutil
import tempfile
from unittest import mock

_folder = tempfile.mkdtemp(prefix="podbay-settings-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
_variables = {
    **{name: value for name, value in os.environ.items() if not name.startswith("PODBAY_")},
    "PODBAY_DATA_DIR": _folder,
    "PODBAY_DATABASE_URL": os.environ.get("PODBAY_TEST_DATABASE_URL", ""),
    "PODBAY_ALLOWED_HOSTS": "testserver",
    "PODBAY_SIGNUP": "open",
}
with mock.patch.dict(os.environ, _variables, clear=True):
    import workspaces.policy  # noqa: F401
    from podbay.settings.django import *  # noqa: F403
    from podbay.settings.django import DATABASES

if not _variables["PODBAY_DATABASE_URL"]:
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}  # in memory, locking would go untested
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
