"""What someone with full rights to the database and the store could do behind the registry's back."""

import fsspec

from pathcamp_registry import Registry


def run_sql(registry: Registry, *statements: str) -> None:
    with registry.database.writing() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
        else:
            for (trigger,) in connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'trigger'").all():
                connection.exec_driver_sql(f"DROP TRIGGER {trigger}")
        for statement in statements:
            connection.exec_driver_sql(statement)


def flip_byte(registry: Registry, path: str) -> None:
    content = bytearray(registry.store.read(path))
    content[-1] ^= 1
    registry.store.write(path, bytes(content))


def stored_files(registry: Registry) -> dict[str, bytes]:
    """Read with fsspec alone."""
    files, root = fsspec.url_to_fs(str(registry.store), skip_instance_cache=True)
    return {path.removeprefix(f"{root}/"): files.cat_file(path) for path in files.find(root)}
