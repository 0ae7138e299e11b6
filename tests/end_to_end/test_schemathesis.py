"""No request that can be made from `/openapi.json`, valid or not, gets a 5xx or an unlisted answer.

`STAPES_FUZZ_EXAMPLES=30` makes a long run of it, which adds boundary values and chains of calls.
"""

import os
import shutil
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import func, select

from api.served import TOKENS, serve
from end_to_end.commands import command_line
from servers import Postgres
from stapes_services.store.artifacts_owner import OWNER_FILE
from stapes_services.store.database import Database
from stapes_services.store.tables import Table

LONG_RUN = os.environ.get("STAPES_FUZZ_EXAMPLES")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
CONFIG = """
[dictionaries.searches]
values = ["{search}"]
[dictionaries.datasets]
values = ["{dataset}"]
[dictionaries.files]
values = ["{model}"]
[dictionaries.numbers]
values = [0, 1, 2, {candidate}]
[dictionaries.no_wait]
values = [0]

[parameters]
"path.search_id" = {{ dictionary = "searches", probability = {real_share} }}
"path.dataset_id" = {{ dictionary = "datasets", probability = {real_share} }}
"body.dataset" = {{ dictionary = "datasets", probability = {real_share} }}
"path.digest" = {{ dictionary = "files", probability = 0.5 }}
"path.candidate_id" = {{ dictionary = "numbers", probability = {real_share} }}
"path.job_id" = {{ dictionary = "numbers", probability = 0.5 }}
"body.wait_s" = {{ dictionary = "no_wait" }}
"""


@pytest.fixture(params=["sqlite", "postgres"])
def api(request, finished, home, tmp_path):
    """Serves a copy of the real search."""
    left_out = shutil.ignore_patterns("features", OWNER_FILE)
    copy = shutil.copytree(home, tmp_path / "home", ignore=left_out)
    if request.param == "sqlite":
        with serve(copy, guarded=True) as served:
            yield served
        return
    with Postgres(tmp_path / "postgres") as postgres:
        url = postgres.new_database()
        with closing(Database(copy)) as source, closing(Database(copy, url)) as target:
            copy_rows(source, target)
        with serve(copy, guarded=True, database_url=url) as served:
            yield served


def copy_rows(source, target):
    with source.reading() as reader, target.writing() as writer:
        for table in Table.metadata.sorted_tables:
            if rows := reader.execute(select(table)).mappings().all():
                writer.execute(table.insert(), rows)
                if (column := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, column.name)
                    writer.execute(select(func.setval(sequence, func.max(column))))


def test_schemathesis_finds_nothing(api, finished, tmp_path, caplog):
    caplog.set_level("DEBUG", "stapes_services.requests")
    pick, search = finished["picks"]["recommended"], finished["id"]
    real = {"dataset": finished["dataset"]["id"], "model": pick["model"], "candidate": pick["id"]}
    options = ["--header", f"Authorization: Bearer {TOKENS['user']}", "--checks", ",".join(CHECKS)]
    options += ["--seed", 1, "--max-examples", LONG_RUN or 5, "--generation-database", "none"]
    options += ["--suppress-health-check", "all", "--request-timeout", 120, "--no-shrink"]
    options += [] if LONG_RUN else ["--phases", "examples,fuzzing"]
    passes = [("--exclude-method", 1.0), *[("--exclude-method", 0.3)] * bool(LONG_RUN)]
    for which, real_share in (*passes, ("--include-method", 1.0)):  # the search stays till last
        config = CONFIG.format(search=search, real_share=real_share, **real)
        (tmp_path / "schemathesis.toml").write_text(config)
        run = ["run", f"{api.url}/openapi.json", *options, which, "DELETE"]
        done = subprocess.run(
            command_line("schemathesis", *run), cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    lines = [record for record in caplog.records if record.msg == "request"]
    reached = {f"{line.method} {line.path}" for line in lines if line.status < 300}
    deep = {f"GET /searches/{search}/{end}" for end in ("candidates", "front", "events", "export")}
    assert deep | {"POST /searches", f"DELETE /searches/{search}"} <= reached
