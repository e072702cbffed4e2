from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_out


class AccountsConfig(AppConfig):
    name = "podbay.accounts"

    def ready(self) -> None:
        from podbay.accounts import passes

        user_logged_out.connect(passes.revoke_on_sign_out)
