"""The cookie that holds the page's key."""

from fastapi import APIRouter, Request, Response

from memr3.server.gate import cookie_name
from memr3.server.pages.visit import Visit, Visiting

router = APIRouter(include_in_schema=False)


@router.post("/sign-in")
def sign_in(visit: Visiting) -> Response:
    return signed_in(visit, Response(status_code=204))


async def sign_out(request: Request) -> Response:
    """It needs no key, since the one in the cookie may have been revoked."""
    response = Response(status_code=204)
    response.delete_cookie(cookie_name(request))
    return response


def signed_in(visit: Visit, response: Response) -> Response:
    request = visit.request
    is_https = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(
        cookie_name(request), visit.caller.secret, httponly=True, samesite="strict", secure=is_https
    )
    return response
