"""In a catalog of files, a grant on one table reads no file of another."""

import pytest

from harness.access import RELOADED, answer, log_in, reload, user
from harness.gateway import Gateway

MISSING, UNSUPPORTED = "42P01", "0A000"
SECRET, OTHER = b"n\n7\n", b"n\n1\n"
USERS = user("guest", read=["files.public.*"]) + user("clerk", read=["files.*"])
# A name that ends in a slash is an empty folder.
STRAYS = {
    "pay_$folder$": b"",
    "pay.csv_$folder$": b"folder",
    "_SUCCESS": b"",
    ".pay.crc": b"crc",
    ".DS_Store": b"view",
    "Thumbs.db": b"view",
    "README": b"notes",
    "notes.txt": b"notes",
    "empty": b"",
    "dropped.csv": OTHER,
    "day=1/": b"",
    "day=1/a.csv": OTHER,
    "2024/a.csv": OTHER,
    "metadata/": b"",
    "metadata/a.csv": OTHER,
    "_delta_log/": b"",
    ".hoodie/": b"",
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (root / name).mkdir()
        else:
            (root / name).write_bytes(content)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lake", numbered=False)


@pytest.fixture(scope="module")
def gateway(root, tmp_path_factory):
    config = f"""[catalogs.files]
        type = "files"
        path = "{root}"
        tables = {{ whole = {{}}, "singles.pay" = {{}} }}
    """
    with Gateway(tmp_path_factory.mktemp("folders"), config + USERS) as started:
        yield started


@pytest.fixture
def guest(gateway):
    with log_in(gateway, "guest") as db:
        yield db


@pytest.fixture
def clerk(gateway):
    with log_in(gateway, "clerk") as db:
        yield db


@pytest.mark.parametrize("stray", STRAYS)
def test_nothing_beside_its_tables_makes_a_table_of_a_schema(root, guest, clerk, stray):
    schema = f"s{list(STRAYS).index(stray)}"
    write(root / schema, {"data/2024/a.csv": SECRET, stray: STRAYS[stray]})
    assert answer(guest, f"TABLE public.{schema}") == MISSING
    assert answer(clerk, f"TABLE {schema}.data") == [(7,)]


def test_markers_in_a_store_open_no_schema_and_hide_no_table(store, start_gateway):
    markers = ["hr/", "hr/pay/", "hr/pay_$folder$", "hr_$folder$", "t/", "t/old/", "t/old_$folder$"]
    files = dict.fromkeys(markers, b"") | {"hr/pay/a.csv": SECRET, "t/a.csv": OTHER}
    store.objects.update(files)
    with log_in(start_gateway(store.section() + USERS), "guest") as db:
        assert answer(db, "TABLE public.hr") == MISSING
        assert answer(db, "TABLE public.t") == [(1,)]


def test_a_table_does_not_gain_a_folder_while_its_layout_is_cached(store, start_gateway):
    store.objects["hr/a.csv"] = OTHER
    with log_in(start_gateway(store.section() + USERS), "guest") as db:
        assert answer(db, "SELECT count(*) FROM pg_tables WHERE tablename = 'hr'") == [(1,)]
        store.objects["hr/pay/a.csv"] = SECRET
        assert answer(db, "TABLE public.hr") == MISSING


def test_a_folder_is_served_both_ways_only_until_there_are_users(store, start_gateway):
    store.objects |= {"hr/a.csv": OTHER, "hr/pay/a.csv": SECRET}
    gateway = start_gateway(store.section())
    with gateway.connect() as db:
        assert answer(db, "TABLE public.hr ORDER BY n") == [(1,), (7,)]
        assert answer(db, "TABLE hr.pay") == [(7,)]
    assert reload(gateway, store.section() + USERS) == RELOADED
    with log_in(gateway, "guest") as db:
        assert answer(db, "TABLE public.hr ORDER BY n") == MISSING


def test_partitions_at_the_root_hold_no_other_table(tmp_path, start_gateway):
    files = {"day=1/a.csv": OTHER, "pay.csv": SECRET, "hr/pay/a.csv": SECRET, "2024/a.csv": SECRET}
    write(tmp_path / "top", files | {"hr/log/_delta_log/0.json": b"{}"})
    config = f'[catalogs.files]\ntype = "files"\npath = "{tmp_path}/top"\n'
    with log_in(start_gateway(config + user("ann", read=["files.public.top"])), "ann") as db:
        assert answer(db, "TABLE top") == [(1, 1)]


def test_folders_without_data_leave_a_table_as_it_is(root, guest):
    write(root / "flat", {"a.csv": OTHER, "old/": b"", "tmp/deep/_SUCCESS": b""})
    assert answer(guest, "TABLE flat") == [(1,)]


def test_options_settle_what_a_folder_is(root, guest, clerk):
    write(root, {"whole/a.csv": OTHER, "whole/late/a.csv": OTHER, "singles/pay.csv": SECRET})
    assert answer(guest, "TABLE whole") == [(1,), (1,)]
    assert answer(clerk, "TABLE whole.late") == answer(guest, "TABLE singles") == MISSING
    assert answer(clerk, "TABLE singles.pay") == [(7,)]


def test_the_files_of_another_format_are_not_read_from_above_or_within(root, clerk):
    write(root, {"above/db/t/a.csv": SECRET, "above/db/t/_delta_log/0.json": b"{}"})
    write(root / "ice", {"data/a.csv": SECRET, "metadata/1.metadata.json": b"{}", "tmp/": b""})
    assert answer(clerk, "TABLE above.db") == answer(clerk, "TABLE ice") == UNSUPPORTED
    assert answer(clerk, "TABLE ice.data") == MISSING
