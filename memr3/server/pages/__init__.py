"""The page's routes. They only show; its buttons change memory through the API."""

from memr3.server.pages import asking, browsing, importing, signing_in, standing
from memr3.server.pages.signing_in import sign_out

__all__ = ["ROUTERS", "sign_out"]

ROUTERS = [one.router for one in (asking, browsing, importing, signing_in, standing)]
