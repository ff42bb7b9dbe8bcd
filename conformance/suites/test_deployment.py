"""docker-compose.yml is valid, and its commands and files work, as far as no engine is needed."""

import json
import os
import re
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import boto3
import psycopg
import pytest
import strictyaml

from harness.compose import ROOT, Compose, services
from harness.gateway import binary
from harness.process import LOOPBACK, wait_for
from harness.prometheus import Prometheus

DOCKERFILES = [ROOT / "Dockerfile", *ROOT.glob("deploy/*/Dockerfile")]
PROVISIONING = "/etc/grafana/provisioning"
SHOP = json.loads((ROOT / "deploy/grafana/dashboards/shop.json").read_text())
PANELS = {panel["title"]: panel["targets"][0]["rawSql"] for panel in SHOP["panels"]}


def instructions(dockerfile, name):
    return re.findall(rf"(?m)^{name} (.*)", dockerfile.read_text())


def provisioned(stack, kind):
    (file,) = stack.mounted("grafana", f"{PROVISIONING}/{kind}").iterdir()
    return strictyaml.load(file.read_text()).data


def test_images_are_pinned_and_none_that_is_built_runs_as_root():
    images = [service["image"] for service in services().values() if "build" not in service]
    for dockerfile in DOCKERFILES:
        images += [line.split()[0] for line in instructions(dockerfile, "FROM")]
        assert instructions(dockerfile, "USER")[-1] not in ("root", "0")
    assert [image for image in images if not re.search(r":v?\d+\.\d+", image)] == []


def test_files_exist_and_ports_stay_on_this_machine():
    for service in services().values():
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]) in DOCKERFILES
        assert all(Path(volume["source"]).exists() for volume in service.get("volumes", ()))
        assert all(port["host_ip"] == LOOPBACK for port in service.get("ports", ()))


def test_the_sample_may_use_its_own_network_in_the_clear():
    assert tomllib.loads((ROOT / "deploy/lakegate.toml").read_text())["allow_plaintext"]
    assert not any("network_mode" in service for service in services().values())


def test_the_image_is_built_from_the_whole_workspace_and_runs_as_the_gateway_does():
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
    dockerfile = ROOT / "Dockerfile"
    compiler, _ = instructions(dockerfile, "FROM")
    assert compiler.startswith(f"rust:{workspace['package']['rust-version']}.")
    context = [ROOT / it for it in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())]
    needed = [ROOT / "Cargo.toml", ROOT / "Cargo.lock", ROOT / "LICENSE"]
    for member in workspace["members"]:
        needed += [ROOT / member / "Cargo.toml", *(ROOT / member).glob("**/*.rs")]
    assert [file for file in needed if not any(map(file.is_relative_to, context))] == []
    assert json.loads(*instructions(dockerfile, "CMD")) == services()["gateway"]["command"]


def test_minio_starts_with_its_bucket(lab, tmp_path, monkeypatch):
    prefix = Path(os.environ["LAB_HOME"], "opt/minio")
    assert (prefix / ".pin").read_text().strip() in (ROOT / "deploy/minio/Dockerfile").read_text()
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=os.pathsep)
    with Compose(tmp_path, {}) as stack:
        stack.start("minio")
        keys = stack.environment("gateway")
        s3 = boto3.client(
            "s3",
            endpoint_url=stack.local("http://minio:9000"),
            aws_access_key_id=keys["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=keys["AWS_SECRET_ACCESS_KEY"],
        )
        s3.put_object(Bucket="lake", Key="a/b", Body=b"written")
        assert s3.get_object(Bucket="lake", Key="a/b")["Body"].read() == b"written"


@pytest.fixture(scope="module")
def stack(lab, tmp_path_factory):
    """The lab stands in for the store and the catalogs, and has a schema of ours for `shop`."""
    words = {
        "minio:9000": urlsplit(lab.s3_endpoint).netloc,
        "iceberg-rest:8181": urlsplit(lab.rest_uri).netloc,
        "metastore:9083": urlsplit(lab.hms_uri).netloc,
        "sample-access-key": os.environ["AWS_ACCESS_KEY_ID"],
        "sample-secret-key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "shop": (shop := f"w{uuid4().hex[:12]}"),
    }
    with Compose(tmp_path_factory.mktemp("compose"), words) as stack:
        for name in ("worker-1", "worker-2", "gateway"):
            stack.start(name, binary())
        assert all(map(stack.is_healthy, stack.services["seed"]["depends_on"]))
        try:
            stack.run("seed")
            yield stack
        finally:
            with as_admin(stack) as db:
                for catalog, table in (("lake", "orders"), ("hive", "customers")):
                    db.execute(f"DROP TABLE IF EXISTS {catalog}.{shop}.{table}")
                    db.execute(f"DROP SCHEMA IF EXISTS {catalog}.{shop}")


def as_admin(stack):
    (dsn,) = re.findall(r"psql (postgresql://\S+)", (ROOT / "docs/deploying.md").read_text())
    (port,) = (it for it in stack.services["gateway"]["ports"] if f":{it['published']}/" in dsn)
    dsn = dsn.replace(f"{LOOPBACK}:{port['published']}", f"gateway:{port['target']}")
    return psycopg.connect(stack.local(dsn), autocommit=True)


@pytest.fixture
def grafana(stack):
    """A connection with the settings of the provisioned data source."""
    source = provisioned(stack, "datasources")["datasources"][0]
    options = source["jsonData"]
    dsn = f"postgresql://{source['user']}@{source['url']}/{options['database']}"
    login = {"password": source["secureJsonData"]["password"], "sslmode": options["sslmode"]}
    with psycopg.connect(stack.local(dsn), autocommit=True, **login) as db:
        yield db


def expand_macros(sql, end):
    """As Grafana's manual says that its PostgreSQL data source does."""
    start, end = (f"'{time:%Y-%m-%dT%H:%M:%SZ}'" for time in (end - timedelta(days=7), end))
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN {start} AND {end}", sql)
    by_hour = r'floor(extract(epoch from \1)/3600)*3600 AS "time"'
    return re.sub(r"\$__timeGroupAlias\((\w+), '1h'\)", by_hour, sql)


def test_the_sample_dashboard_runs_on_the_workers_and_adds_up(stack, grafana):
    now = datetime.now(UTC)
    queries = {title: stack.local(expand_macros(sql, now)) for title, sql in PANELS.items()}
    panels = {title: grafana.execute(sql).fetchall() for title, sql in queries.items()}
    with as_admin(stack) as db:
        ran = "SELECT resource_group, max(workers) FROM system.queries WHERE pid = %s GROUP BY 1"
        assert db.execute(ran, [grafana.info.backend_pid]).fetchall() == [("dashboards", 2)]
    assert "running a query again" not in stack.log("gateway")

    ((orders, customers, revenue),) = panels["Totals"]
    assert orders == pytest.approx(7 * 8640, abs=60)
    assert 900 < customers <= 1000
    assert len({hour for hour, _, _ in panels["Revenue by the hour"]}) in (7 * 24, 7 * 24 + 1)
    assert {channel for _, channel, _ in panels["Revenue by the hour"]} == {"web", "app", "store"}
    assert len(panels["Revenue by region"]) == 5
    for title in ("Revenue by the hour", "Revenue by region"):
        assert sum(row[-1] for row in panels[title]) == revenue
    assert len(panels["Latest orders"]) == 20

    grafana.execute("SET lakegate.distribute = never; SET lakegate.result_cache = off")
    assert {title: grafana.execute(sql).fetchall() for title, sql in queries.items()} == panels


def test_grafana_reads_only_the_shop(stack, grafana):
    for statement in ("DELETE FROM shop.orders", "SELECT * FROM hive.tpch_sf0_01.nation"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            grafana.execute(stack.local(statement))


def test_seeding_again_changes_nothing(stack, grafana):
    total = stack.local("SELECT count(*), sum(amount), max(ordered_at) FROM shop.orders")
    before = grafana.execute(total).fetchone()
    stack.run("seed")
    assert grafana.execute(total).fetchone() == before
    assert before[0] == 14 * 8640


def test_grafana_finds_its_dashboards_and_their_sources(stack):
    sources = {it["uid"]: it["type"] for it in provisioned(stack, "datasources")["datasources"]}
    (provider,) = provisioned(stack, "dashboards")["providers"]
    files = sorted(stack.mounted("grafana", provider["options"]["path"]).iterdir())
    home = stack.services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert stack.mounted("grafana", home) in files
    for dashboard in (json.loads(file.read_text()) for file in files):
        variables = dashboard.get("templating", {}).get("list", ())
        chosen = {f"${{{it['name']}}}": it["query"] for it in variables}
        assert set(chosen.values()) <= set(sources.values())
        for source in (panel["datasource"] for panel in dashboard["panels"]):
            assert (sources | chosen)[source["uid"]] == source["type"]


def test_prometheus_scrapes_the_gateway_and_both_workers(stack, tmp_path):
    config = stack.mounted("prometheus", "/etc/prometheus/prometheus.yml").read_text()
    with Prometheus(tmp_path, stack.local(config).replace("5s", "500ms")) as prometheus:
        prometheus.wait_for_targets(3)
        wait_for(lambda: len(prometheus.query("lakegate_memory_limit_bytes")) == 3, "the samples")
        assert prometheus.query('lakegate_workers{state="up"}') == [2]
