"""Django's settings, all derived from `podbay.settings.config`."""

import warnings
from urllib.parse import urlsplit

from podbay.services.logs import logging_config
from podbay.services.private_files import lasting_secret
from podbay.settings import backends
from podbay.settings.config import config

_config = config()

SECRET_KEY = _config.secret_key or lasting_secret(_config.control_dir / "secret-key")
DEBUG = False
ALLOWED_HOSTS = [
    _config.console_host,
    "localhost",
    "127.0.0.1",
    *_config.allowed_hosts.replace(",", " ").split(),
]
ROOT_URLCONF = "podbay.urls"
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LOGGING = logging_config(_config.log_format)

INSTALLED_APPS = [
    "podbay.console",  # first, so that its templates replace allauth's
    "podbay.accounts",
    "podbay.api",
    "workspaces",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "ninja",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "podbay.web.middleware.guard_requests",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]

# Storage

DATABASES = {"default": backends.database(_config.database_url, _config.control_dir / "podbay.sqlite3")}
# Sign-in rate limits are kept here, so that they hold across web servers and without Redis.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "podbay_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
BROKER_URL = _config.redis_url
CELERY_BROKER_URL = backends.celery_broker(_config.redis_url)
HOST_BROKER_URL = backends.celery_broker(_config.host_redis_url)
TRANSFER_DIR = _config.control_dir / "transfers"
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["podbay.console.filters"],
        },
    }
]
FORM_RENDERER = "podbay.console.fields.Renderer"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # served from the packages themselves, so there is no collect step
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

# Accounts

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
ACCOUNT_ADAPTER = "podbay.accounts.adapter.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "email", "password1*"]
ACCOUNT_EMAIL_VERIFICATION = "optional" if _config.email_url else "none"
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Podbay] "
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False  # or anybody could have Podbay mail any address
ACCOUNT_MAX_EMAIL_ADDRESSES = 10
# Beside allauth's own. A whole class may sign up from one address within a minute.
ACCOUNT_RATE_LIMITS = {"signup": "60/m/ip,500/d/ip", "provider_login": "300/m/ip"}
ACCOUNT_SESSION_REMEMBER = True
ALLAUTH_TRUSTED_PROXY_COUNT = _config.proxy_count
SOCIALACCOUNT_ADAPTER = "podbay.accounts.oidc.ProviderAdapter"
SOCIALACCOUNT_PROVIDERS = backends.oidc(
    _config.oidc_issuer, _config.oidc_client_id, _config.oidc_client_secret, _config.oidc_name
)
DEFAULT_FROM_EMAIL = _config.email_from
globals().update(backends.email(_config.email_url))

# Cookies. The prefix keeps a workspace on a sibling domain from setting them, and the port keeps two
# installations on one machine apart.

_prefix = "__Host-podbay" if _config.tls else f"podbay{urlsplit(_config.console_url).port or ''}"
SESSION_COOKIE_NAME = f"{_prefix}_session"
CSRF_COOKIE_NAME = f"{_prefix}_csrf"
KNOWN_BROWSER_COOKIE_NAME = f"{_prefix}_browser"
CSRF_COOKIE_HTTPONLY = True
CSRF_TRUSTED_ORIGINS = [_config.console_url]
CSRF_FAILURE_VIEW = "podbay.console.errors.stale_form"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

if _config.tls:
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$", r"^host/"]  # also called from behind the proxy
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
