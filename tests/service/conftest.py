import pytest

from ivstack.data import parquet
from ivstack.data.table import Table
from ivstack.local import run
from ivstack_schemas.limits import Limits
from ivstack_schemas.resources import Reading
from ivstack_schemas.spec import Spec
from ivstack_service.readers import read_table
from tests.support import SPEC


@pytest.fixture
def columns_of(tmp_path):
    """A file's columns as a job gets them: read, stored and fetched. `content` may write it."""

    def columns_of(content, name="data.csv", **reading):
        path, stored = tmp_path / "upload", tmp_path / "stored"
        if callable(content):
            content(tmp_path / name)
            content = (tmp_path / name).read_bytes()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = read_table(path, name, Limits(), Reading(**reading))
        parquet.write(columns, stored)
        return parquet.read(stored, [column.summary() for column in columns.values()])

    return columns_of


@pytest.fixture
def run_file(columns_of):
    def run_file(content, name="data.csv", reading=None, **changes):
        table = Table.of(columns_of(content, name, **reading or {}))
        return run(table, [Spec(**SPEC | changes)])[0]

    return run_file
