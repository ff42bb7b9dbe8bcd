"""A gateway's users, and changes to its file while it runs."""

import re
import signal
from typing import Any

import psycopg

from harness.certificates import verifier
from harness.gateway import Gateway
from harness.process import wait_for
from harness.sections import toml_section

VERDICT = re.compile(r"(?:reloaded the|kept the old) configuration.*")
RELOADED = "reloaded the configuration"


def password(name: str) -> str:
    return f"password-of-{name}"


def user(name: str, **keys: Any) -> str:
    """A user's section. The password is `password(name)` unless a verifier is given."""
    keys = {"password": verifier(password(name))} | keys
    return toml_section(f"users.{name}", keys)


def log_in(
    gateway: Gateway, name: str, database: str = "postgres", **options: Any
) -> psycopg.Connection[Any]:
    return gateway.connect(database, **{"user": name, "password": password(name), **options})


def reload(gateway: Gateway, config: str | None = None) -> str:
    """Replaces the file, sends SIGHUP, and gives the line that the gateway logs about it."""
    if config is not None:
        gateway.log_file.with_name("lakegate.toml").write_text(config)
    earlier = len(VERDICT.findall(gateway.log()))
    gateway.process.send_signal(signal.SIGHUP)
    return str(wait_for(lambda: VERDICT.findall(gateway.log())[earlier:], "a reload")[0])


def answer(db: psycopg.Connection[Any], statement: str) -> Any:
    """A statement's rows or its tag, or else the SQLSTATE of its error."""
    try:
        cursor = db.execute(statement.encode())
    except psycopg.Error as error:
        return error.sqlstate
    return cursor.fetchall() if cursor.description else cursor.statusmessage


def everything_said(db: psycopg.Connection[Any], statement: str) -> str:
    """All that the server answers to a statement: notices, rows, and each field of an error."""
    said: list[object] = []

    def note(report: psycopg.errors.Diagnostic) -> None:
        said.append((report.sqlstate, report.message_primary))
        said.append((report.message_detail, report.message_hint))

    db.add_notice_handler(note)
    try:
        result = db.execute(statement.encode()).pgresult
        assert result is not None
        rows, columns = range(result.ntuples), range(result.nfields)
        said.extend([result.get_value(row, column) for column in columns] for row in rows)
    except psycopg.Error as error:
        assert error.sqlstate not in (None, "XX000"), (statement, error)
        note(error.diag)
    finally:
        db.remove_notice_handler(note)
    return repr(said)


def system_relations(db: psycopg.Connection[Any]) -> list[str]:
    """Every relation that describes the server or the lake."""
    listed = db.execute("""SELECT table_schema || '.' || table_name FROM information_schema.tables
                           WHERE table_schema IN ('pg_catalog', 'information_schema')""")
    own = ["queries", "caches", "workers", "resource_groups", "advice"]
    return [name for (name,) in listed] + [f"system.{name}" for name in own]
