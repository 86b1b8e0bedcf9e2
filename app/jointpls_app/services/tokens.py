"""Users and their bearer tokens. The database holds only each token's hash."""

import hashlib
import re
import secrets
import time

from sqlalchemy import ColumnElement, Connection, and_, case, insert, or_, select, update

from jointpls.notices import quoted
from jointpls_app.services.errors import Invalid, NotFound, Unauthorized
from jointpls_app.services.records import View, columns
from jointpls_app.settings import Settings
from jointpls_app.store.backend import Backend, even_on_a_full_disk
from jointpls_app.store.database.schema import exclusively
from jointpls_app.store.database.tables import new_id, tokens, users

FIRST_USER = "admin"
HINT_LENGTH = 16
TICKET = re.compile(rf"([0-9a-f]{{{HINT_LENGTH}}})\.([0-9]{{1,12}})\.((?:[0-9a-f]{{2}})+)")


def authenticate(backend: Backend, token: str) -> str:
    """The id of the token's user."""
    query = select(tokens.c.user_id).filter_by(sha256=_hash(token)).where(_works(backend))
    if not (rows := backend.database.read(query)):
        raise Unauthorized("invalid_token", "This token is not known here, or has been revoked.")
    return rows[0]["user_id"]


def ticket(token: str, seconds: int) -> str:
    """A stand-in for the token that expires, for a link or a cookie.

    It is the token, masked with its own hash and the expiry. So any API process can redeem it, a
    copy of the database is not enough to make one, and a ticket alone does not reveal the token.
    """
    sha256, expiry = _hash(token), str(int(time.time()) + seconds)
    return f"{sha256[:HINT_LENGTH]}.{expiry}.{_masked(token.encode(), sha256, expiry).hex()}"


def redeem(backend: Backend, ticket: str) -> tuple[str, str]:
    """The token that a ticket stands for, and the id of its user."""
    if (parts := TICKET.fullmatch(ticket)) and int(parts[2]) > time.time():
        hint, expiry, masked = parts.groups()
        query = select(tokens).where(_works(backend), tokens.c.sha256.startswith(hint))
        for row in backend.database.read(query):
            token = _masked(bytes.fromhex(masked), row["sha256"], expiry).decode(errors="replace")
            if secrets.compare_digest(_hash(token), row["sha256"]):
                return token, row["user_id"]
    raise Unauthorized("invalid_token", "This sign-in has expired, or its token has been revoked.")


def user_name(backend: Backend, user_id: str) -> str:
    return backend.database.read(select(users.c.name).filter_by(id=user_id))[0]["name"]


@even_on_a_full_disk
def create(backend: Backend, name: str) -> str:
    """A new token for the user of this name, who is added if need be."""
    _check_name(name)
    token = _new_token()
    with exclusively(backend.database) as connection:
        _add(backend, connection, name, token, from_settings=False)
    return token


def listing(backend: Backend) -> list[View]:
    state = case(
        (_works(backend), "active"), (tokens.c.revoked_at.is_(None), "unset"), else_="revoked"
    )
    query = select(tokens, users.c.name, state.label("state")).join(users).order_by(tokens.c.id)
    rows = backend.database.read(query)
    return [columns(row, "id", "name", "created_at", "state") for row in rows]


@even_on_a_full_disk
def revoke(backend: Backend, id_or_name: str) -> int:
    """Revoke one token, or all of a user's, and count them. The user's data stay."""
    _check_name(id_or_name)
    user = select(users.c.id).filter_by(name=id_or_name).scalar_subquery()
    chosen = update(tokens).where(
        or_(tokens.c.id == id_or_name, tokens.c.user_id == user), tokens.c.revoked_at.is_(None)
    )
    with backend.database.write() as connection:
        count = connection.execute(chosen.values(revoked_at=backend.database.now)).rowcount
    if not count:
        raise NotFound(
            "token_not_found", f"No active token has the id or user {quoted(id_or_name)}."
        )
    return count


@even_on_a_full_disk
def admit_first_user(backend: Backend) -> bool:
    """Register JOINTPLS_TOKEN, or else the token kept in the home folder. False if revoked."""
    settings = backend.settings
    with exclusively(backend.database) as connection:
        token = settings.token or settings.kept_token() or _keep_new_token(settings)
        known = connection.execute(select(tokens).filter_by(sha256=_hash(token))).first()
        if known is None:
            _add(backend, connection, FIRST_USER, token, from_settings=bool(settings.token))
        elif known.from_settings and not settings.token:
            connection.execute(update(tokens).filter_by(id=known.id).values(from_settings=False))
        return known is None or known.revoked_at is None


def _works(backend: Backend) -> ColumnElement[bool]:
    """A value of JOINTPLS_TOKEN opens only the processes that were started with it.

    So changing or unsetting it retires the old value, and no start can lock out a running service.
    """
    is_ours = tokens.c.sha256 == _hash(backend.settings.token or "")
    return and_(tokens.c.revoked_at.is_(None), or_(~tokens.c.from_settings, is_ours))


def _keep_new_token(settings: Settings) -> str:
    token = _new_token()
    settings.token_file.touch(mode=0o600)
    settings.token_file.write_text(f"{token}\n")
    return token


def _add(
    backend: Backend, connection: Connection, name: str, token: str, *, from_settings: bool
) -> None:
    if (user_id := connection.scalar(select(users.c.id).filter_by(name=name))) is None:
        user_id = new_id()
        connection.execute(insert(users).values(id=user_id, name=name))
    connection.execute(
        insert(tokens).values(
            id=new_id(),
            user_id=user_id,
            sha256=_hash(token),
            from_settings=from_settings,
            created_at=backend.database.now,
        )
    )


def _check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= 100):
        raise Invalid("invalid_request", "A user's name must be 1 to 100 printable characters.")


def _new_token() -> str:
    return f"jpls_{secrets.token_urlsafe(32)}"


def _masked(text: bytes, sha256: str, expiry: str) -> bytes:
    """Its own inverse."""
    mask = hashlib.shake_256(f"{sha256}.{expiry}".encode()).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, mask, strict=True))


def _hash(token: str) -> str:
    # A slow hash would add nothing: 256 random bits cannot be guessed.
    return hashlib.sha256(token.encode()).hexdigest()
