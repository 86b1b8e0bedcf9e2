"""The `jointpls` command. Each command imports what it needs only when it runs."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from jointpls import __version__
from jointpls_app.cli.parser import StrictParser
from jointpls_app.cli.scenarios import add_scenarios
from jointpls_app.cli.terminal import CommandError, complain
from jointpls_app.startup import keep_pandas_out, lasting_imports


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds just as Ctrl-C does."""


def main() -> int:
    keep_pandas_out()
    # Or the interpreter would take a tenth of a small run to collect what it is about to drop.
    atexit.register(gc.freeze)
    with lasting_imports():
        arguments = build_parser(sys.argv[1:]).parse_args()
    module, function = arguments.handler.split(":")
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with lasting_imports():
            handler = getattr(import_module(f"jointpls_app.cli.{module}"), function)
        handler(arguments)
    except (CommandError, OSError) as error:
        complain(f"Error: {error}")
        return 1
    except KeyboardInterrupt as interruption:
        return 128 + (signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT)
    return 0


def build_parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """The parser for these words. Only `run` pays for loading the models behind its flags."""
    parser = StrictParser(
        prog="jointpls",
        description="Sparse and group PLS and O2PLS for omics data.",
        epilog="Settings are environment variables, such as JOINTPLS_HOME and JOINTPLS_URL.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = _command(commands, "run", "run:run", "analyse files and write the results to a folder")
    if words and words[0] == "run":
        import_module("jointpls_app.cli.flags").add_run_flags(run)

    purpose = "write a paper's simulated data, with the truth"
    add_scenarios(_command(commands, "simulate", "simulate:simulate", purpose))

    serve = _command(commands, "serve", "launch:serve", "run the API and its workers")
    serve.add_argument("--host", help="address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=int, help="port; 0 picks a free one (default: 8000)")
    worker = _command(commands, "worker", "launch:work", "run workers only")
    for command in (serve, worker):
        command.add_argument(
            "--workers", type=int, metavar="N", help="worker processes (default: one per core)"
        )
    _command(commands, "migrate", "admin:migrate", "bring the database up to date")

    token = commands.add_parser("token", help="create, list and revoke users' tokens")
    actions = token.add_subparsers(title="actions", metavar="ACTION", required=True)
    create = _command(actions, "create", "admin:create_token", "print a new token for a user")
    create.add_argument("name", metavar="NAME", help="the user, who is added if new")
    _command(actions, "list", "admin:list_tokens", "list the tokens' ids and users")
    revoke = _command(actions, "revoke", "admin:revoke_token", "revoke tokens; the data stay")
    revoke.add_argument("which", metavar="ID_OR_NAME", help="a token's id, or a user for all")
    return parser


def _command(
    commands: "argparse._SubParsersAction[StrictParser]",
    name: str,
    handler: str,
    purpose: str,
) -> argparse.ArgumentParser:
    description = f"{purpose[0].upper()}{purpose[1:]}."
    command = commands.add_parser(name, help=purpose, description=description)
    command.set_defaults(handler=handler)
    return command


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"jointpls {__version__}")
        parser.exit()


def _terminate(*_: object) -> None:
    raise Terminated
