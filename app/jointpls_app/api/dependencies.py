"""What a route is given: the backend, the waiting room and the user."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from jointpls_app.api import cookie
from jointpls_app.api.waiting import WaitingRoom
from jointpls_app.services import tokens
from jointpls_app.services.errors import Unauthorized
from jointpls_app.store.backend import Backend


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


async def _waiting_room(request: Request) -> WaitingRoom:
    return request.app.state.waiting_room


TheBackend = Annotated[Backend, Depends(_backend)]
TheWaitingRoom = Annotated[WaitingRoom, Depends(_waiting_room)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def authenticated(request: Request, backend: TheBackend, bearer: Bearer) -> str:
    if bearer is not None:
        return tokens.authenticate(backend, bearer.credentials)
    if ticket := cookie.ticket_in(request):
        return tokens.redeem(backend, ticket)[1]
    raise Unauthorized("missing_token", 'Send the header "Authorization: Bearer TOKEN".')


User = Annotated[str, Depends(authenticated)]
