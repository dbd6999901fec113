import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from pathcamp.errors import InputError, PathcampError
from pathcamp.settings import Settings
from pathcamp_registry import Registry, migrations
from pathcamp_registry.schema import FORMATS, metadata
from tests.adapter_registry.processes import at_once, audit_without_rights
from tests.adapter_registry.tampering import run_sql
from tests.backends import PASSWORD, administer
from tests.made_up import trained


def with_lung_live(settings):
    with Registry(settings) as registry:
        registry.register(trained())
        registry.publish("lung", 1)
    return registry


def test_the_migrations_make_the_tables_that_the_code_describes(registry):
    revisions = ScriptDirectory(Path(migrations.__file__).parent).walk_revisions()
    assert tuple(script.revision for script in revisions)[::-1] == FORMATS
    with registry.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "pathcamp_format"})
        assert compare_metadata(context, metadata) == []


def test_a_newer_format_is_refused_and_left_untouched(settings, registry):
    registry.register(trained())
    run_sql(registry, "UPDATE pathcamp_format SET version_num = '9999'")
    on_disk = {path: path.read_bytes() for path in settings.home.glob("registry.db*")}

    with Registry(settings) as fresh:
        for attempt in (fresh.snapshot, lambda: fresh.register(trained()), lambda: registry.publish("lung", 1)):
            with pytest.raises(PathcampError, match=r"format 9999.*upgrade pathcamp"):
                attempt()
    assert {path: path.read_bytes() for path in settings.home.glob("registry.db*")} == on_disk
    assert len(registry.log()) == 1


def test_reading_an_up_to_date_registry_imports_nothing_heavy(tmp_path, monkeypatch):
    with_lung_live(Settings(home=tmp_path))
    monkeypatch.setenv("PATHCAMP_HOME", str(tmp_path))
    code = "import sys, pathcamp_registry as r; assert r.Registry().snapshot().live; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"alembic", "torch", "ray", "pyarrow", "psycopg"} & set(modules)


def test_a_home_may_have_any_name(tmp_path):
    home = tmp_path / "50%41 of [a] lab? #1"
    assert with_lung_live(Settings(home=home)).read(trained().card.weights) == trained().weights
    assert sorted(path.name for path in home.iterdir()) == ["registry.db", "store"]


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    (tmp_path / "registry.db").write_text("not a database " * 100)
    with pytest.raises(PathcampError, match=r"registry\.db.*not a database"):
        Registry(Settings(home=tmp_path)).snapshot()
    assert (tmp_path / "registry.db").read_text() == "not a database " * 100


@pytest.mark.parametrize(
    ("setting", "location"),
    [
        ("db", f"mysql://me:{PASSWORD}@127.0.0.1/x"),
        ("db", f"postgresql://me:a@{PASSWORD}@127.0.0.1/x"),
        ("db", f"postgresql://me:{PASSWORD}/x"),
        ("db", f"host=127.0.0.1 password={PASSWORD}"),
        ("store", f"s3://me:{PASSWORD}@bucket/x"),
        ("store", f"ftp://me:{PASSWORD}@127.0.0.1/x"),
    ],
)
def test_a_malformed_location_is_refused_without_being_repeated(tmp_path, setting, location):
    with pytest.raises(InputError, match=f"PATHCAMP_{setting.upper()}") as raised:
        Registry(Settings(home=tmp_path, **{setting: location}))
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_an_auditor_can_work_in_a_read_only_folder():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as home:
        with_lung_live(Settings(home=home))
        for path in (Path(home), *Path(home).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        ((seen, error),) = at_once(audit_without_rights, [(Settings(home=home),)])
    assert seen == (1, "lung", (), 1)
    assert "readonly" in error


@pytest.mark.slow
def test_an_auditor_can_work_with_a_role_that_only_selects(team_settings):
    with_lung_live(team_settings)
    role = f"CREATE ROLE auditor LOGIN PASSWORD '{PASSWORD}'"
    administer(team_settings.db, role, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO auditor")
    as_auditor = team_settings.model_copy(update={"db": team_settings.db.replace("//pathcamp:", "//auditor:")})

    ((seen, error),) = at_once(audit_without_rights, [(as_auditor,)])
    assert seen == (1, "lung", (), 1)
    assert "permission denied" in error


@pytest.mark.slow
@pytest.mark.parametrize("change", [(PASSWORD, f"{PASSWORD}-wrong"), ("/registry_", f"/none?password={PASSWORD}&x=")])
def test_a_refused_login_does_not_show_the_password(team_settings, change):
    with pytest.raises(PathcampError, match="PATHCAMP_DB") as raised:
        Registry(team_settings.model_copy(update={"db": team_settings.db.replace(*change)})).snapshot()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


@pytest.mark.slow
@pytest.mark.parametrize(("service", "setting"), [("postgres", "PATHCAMP_DB"), ("s3", "PATHCAMP_STORE")])
def test_an_outage_is_a_prompt_error_and_the_same_registry_works_after_it(request, team_settings, service, setting):
    with with_lung_live(team_settings) as registry:
        before = registry.snapshot()
        with request.getfixturevalue(service).stopped():
            for attempt in (
                lambda: registry.read(registry.snapshot().live["lung"].card.weights),
                lambda: registry.register(trained(seed=1)),
            ):
                started = time.monotonic()
                with pytest.raises(PathcampError, match=setting) as raised:
                    attempt()
                assert time.monotonic() - started < 8
                assert PASSWORD not in str(raised.value)

        assert registry.snapshot() is before
        assert registry.read(before.live["lung"].card.weights) == trained().weights
        assert registry.register(trained(seed=1)).number == 2
