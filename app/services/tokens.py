"""Users and their bearer tokens. The database holds only each token's hash."""

import hashlib
import secrets

from sqlalchemy import Connection, delete, insert, or_, select, update

from app.services.errors import Invalid, NotFound, Unauthorized
from app.services.records import View, columns
from app.settings import Settings
from app.specs.notices import quoted
from app.store.backend import Backend
from app.store.schema import exclusively
from app.store.tables import new_id, tokens, users

FIRST_USER = "admin"


def authenticate(backend: Backend, token: str) -> str:
    """The id of the token's user."""
    query = select(tokens.c.user_id).filter_by(sha256=_hash(token), revoked_at=None)
    if not (rows := backend.database.read(query)):
        raise Unauthorized("invalid_token", "This token is not known here, or has been revoked.")
    return rows[0]["user_id"]


def create(backend: Backend, name: str) -> str:
    """A new token for the user of this name, who is added if need be."""
    _check_name(name)
    token = _new_token()
    with exclusively(backend.database) as connection:
        _add(backend, connection, name, token, from_settings=False)
    return token


def listing(backend: Backend) -> list[View]:
    query = select(tokens, users.c.name).join(users).order_by(tokens.c.id)
    rows = backend.database.read(query)
    return [columns(row, "id", "name", "created_at", "revoked_at") for row in rows]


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


def admit_first_user(backend: Backend) -> bool:
    """Register JOINTPLS_TOKEN, or else the token kept in the home folder. False if revoked."""
    settings = backend.settings
    with exclusively(backend.database) as connection:
        token = settings.token or settings.kept_token() or _keep_new_token(settings)
        # Changing or unsetting JOINTPLS_TOKEN retires its earlier value.
        earlier = delete(tokens).filter_by(from_settings=True, revoked_at=None)
        connection.execute(earlier.where(tokens.c.sha256 != _hash(token)))
        known = connection.execute(select(tokens).filter_by(sha256=_hash(token))).first()
        if known is None:
            _add(backend, connection, FIRST_USER, token, from_settings=bool(settings.token))
        return known is None or known.revoked_at is None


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


def _hash(token: str) -> str:
    # A slow hash would add nothing: 256 random bits cannot be guessed.
    return hashlib.sha256(token.encode()).hexdigest()
