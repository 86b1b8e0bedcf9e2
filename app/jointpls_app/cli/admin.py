"""`jointpls migrate` and `jointpls token`, which work on the database directly."""

from argparse import Namespace

from jointpls_app.cli.environment import load_settings, migrated_backend
from jointpls_app.cli.terminal import say
from jointpls_app.services import tokens


def migrate(_: Namespace) -> None:
    with migrated_backend(load_settings()):
        say("The database is up to date.")


def create_token(arguments: Namespace) -> None:
    with migrated_backend(load_settings()) as backend:
        say(tokens.create(backend, arguments.name))


def list_tokens(_: Namespace) -> None:
    with migrated_backend(load_settings()) as backend:
        say(f"{'id':24}  {'created (UTC)':16}  {'state':7}  user")
        for token in tokens.listing(backend):
            say("{id}  {created_at:%Y-%m-%d %H:%M}  {state:7}  {name}".format_map(token))


def revoke_token(arguments: Namespace) -> None:
    with migrated_backend(load_settings()) as backend:
        count = tokens.revoke(backend, arguments.which)
        say(f"Revoked {count} token{'s' * (count > 1)}.")
