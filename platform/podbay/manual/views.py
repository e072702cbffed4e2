"""The console's Help. The manual is public, so it needs no sign-in."""

import mimetypes

from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from podbay.manual import site


@require_safe
@cache_control(max_age=300)
def help_file(request: HttpRequest, path: str = "index.html") -> HttpResponse:
    """Serve a page of the manual, or one of its pictures, styles and scripts."""
    content = site.files().get(path)
    if content is None:
        raise Http404
    content_type, _ = mimetypes.guess_type(path)
    return HttpResponse(content, content_type=content_type or "application/octet-stream")
