"""Random values of Spark's types, and one form for them as Spark and as Lakegate give them."""

import base64
import datetime as dt
import struct
from decimal import Decimal
from random import Random
from typing import Any

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
SCALARS = (
    *INTEGER_BITS,
    *("boolean", "float", "double", "decimal(9,2)", "decimal(38,10)", "string", "varchar(12)"),
    *("date", "timestamp"),
)
NESTED = ("array<bigint>", "map<string,int>", "struct<n:int,s:string>")
TYPES = (*SCALARS, "binary", *NESTED)

PLAIN_TEXT = "abXY019é日🦀"
ANY_TEXT = PLAIN_TEXT + " ,;|\t\"'\\%=/"
#: Years in which all calendars and all JVMs' zone rules agree.
MODERN = (1971, 2037)


class Values:
    """Makes SQL for values whose text is made of `alphabet`, and whose dates lie in `years`."""

    def __init__(self, random: Random, alphabet: str, years: tuple[int, int]) -> None:
        self._random, self._alphabet, self._years = random, alphabet, years

    def sql(self, kind: str) -> str:
        is_null = self._random.random() < 0.15
        return f"CAST({'NULL' if is_null else self._literal(kind)} AS {kind})"

    def _literal(self, kind: str) -> str:
        random, some = self._random, range(self._random.randrange(1, 4))
        match kind.partition("(")[0]:
            case name if bits := INTEGER_BITS.get(name):
                low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
                return f"'{random.choice([low, high, 0, random.randint(low, high)])}'"
            case "boolean":
                return random.choice(["true", "false"])
            case "float" | "double":
                usual = [random.uniform(-1, 1) * 10 ** random.randint(-9, 12) for _ in range(6)]
                return f"'{random.choice([*usual, 'NaN', 'Infinity', '-Infinity'])}'"
            case "decimal":
                precision, scale = map(int, kind[8:-1].split(","))
                bound = 10 ** random.randint(1, precision) - 1
                return f"'{random.randint(-bound, bound)}E-{scale}'"
            case "string" | "varchar":
                text = "".join(random.choices(self._alphabet, k=random.randrange(8)))
                return quoted(text)
            case "binary":
                return f"X'{random.randbytes(random.randrange(6)).hex()}'"
            case "date" | "timestamp":
                start = dt.datetime(random.randint(*self._years), 1, 1)
                moment = start + dt.timedelta(microseconds=random.randrange(364 * 86_400 * 10**6))
                return f"'{moment.date() if kind == 'date' else moment}'"
            case "array<bigint>":
                return f"array({', '.join(self.sql('bigint') for _ in some)})"
            case "map<string,int>":
                return "map(" + ", ".join(f"'k{n}', {self.sql('int')}" for n in some) + ")"
            case "struct<n:int,s:string>":
                return f"struct({self.sql('int')}, {self.sql('string')})"
        raise ValueError(f"no values of {kind}")


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def comparable(value: Any, kind: str) -> Any:
    """One form for a value in Spark's JSON, read with exact decimals, and for one from psycopg."""
    match kind.partition("(")[0], value:
        case _, None:
            return None
        case "float", _:
            return repr(struct.unpack("f", struct.pack("f", float(value)))[0])
        case "double", _:
            return repr(float(value))
        case "decimal", _:
            return Decimal(value)
        case "binary", str():
            return base64.b64decode(value)
        case "date", str():
            return dt.date.fromisoformat(value)
        case "timestamp", str():
            return dt.datetime.fromisoformat(value)
    return value
