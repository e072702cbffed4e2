from django.urls import include, path, re_path

from podbay.accounts import password_reset, sign_in_link
from podbay.administration import metrics
from podbay.api.root import api, no_such_route
from podbay.hostlink import views as hostlink
from podbay.manual.views import help_file
from podbay.web import health

urlpatterns = [
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("metrics", metrics.metrics),
    path("host/v1/sync", hostlink.sync),
    path("host/v1/transfers/<uuid:id>", hostlink.transfer),
    path("help/", help_file, name="help"),
    path("help/<path:path>", help_file),
    path("api/v1/", api.urls),
    re_path(r"^api/", no_such_route),
    path("accounts/link/<int:user_id>/<str:token>", sign_in_link.sign_in, name="sign_in_link"),
    path("accounts/password/choose/", sign_in_link.choose_password, name="choose_password"),
    path("accounts/password/reset/", password_reset.ask_for_mail),
    path("accounts/oidc/", include("podbay.accounts.oidc")),
    path("accounts/", include("allauth.urls")),
    path("", include("podbay.console.urls")),
]

handler403 = "podbay.console.errors.forbidden"
handler404 = "podbay.console.errors.not_found"
handler500 = "podbay.console.errors.fault"
