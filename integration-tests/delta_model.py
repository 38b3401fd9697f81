"""fatwood and `deltalake` take turns at changing one Delta table, and both must always read a model's rows.

    delta_model.py FATWOOD [--place s3://BUCKET] [--seed N] [--steps N]

Some of fatwood's statements are killed, and must then have happened wholly or not at all. At the end, several writers
of both kinds run at once. For a store, the endpoint and the keys must be in the environment.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError

# The text and the partition of each id.
Rows = dict[int, tuple[str | None, str | None]]

SCHEMA = pa.schema([("id", pa.int64()), ("note", pa.string()), ("part", pa.string())])
PARTS = ["north", "a b/c=d%20", "å:?#", None]
# What each engine says of a conflict.
CONFLICTS = ["another writer has", "a concurrent transaction"]


@dataclass
class Step:
    """One change: in fatwood's SQL, in `deltalake`'s calls, and as the rows that it leaves."""

    sql: str
    by_peer: Callable[[], object]
    after: Rows


def literal(text: str | None) -> str:
    return "CAST(NULL AS STRING)" if text is None else f"'{text}'"


def values(rows: Rows) -> str:
    listed = ", ".join(f"({id}L, {literal(note)}, {literal(part)})" for id, (note, part) in rows.items())
    return f"SELECT * FROM VALUES {listed} AS s(id, note, part)"


def arrow(rows: Rows) -> Any:
    return pa.Table.from_pylist([{"id": id, "note": note, "part": part} for id, (note, part) in rows.items()], SCHEMA)


def as_rows(records: list[dict[str, Any]]) -> Rows:
    rows = {record["id"]: (record.get("note"), record.get("part")) for record in records}
    assert len(rows) == len(records), f"an id is there twice: {records}"
    return rows


class Table:
    def __init__(self, fatwood: str, path: str) -> None:
        self.fatwood, self.path = fatwood, path
        self.name = f"delta.`{path}`"
        self.store: dict[str, str] | None = None
        if "://" in path:
            # With these named, `deltalake` looks for credentials nowhere else.
            names = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
            self.store = {name: os.environ[name] for name in names}
            self.store |= {"AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true", "conditional_put": "etag"}

    def start(self, sql: str) -> subprocess.Popen[str]:
        command = [self.fatwood, "sql", sql, "--format", "jsonl"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, sql: str) -> list[dict[str, Any]]:
        process = self.start(sql)
        output, errors = process.communicate()
        if process.returncode != 0:
            raise RuntimeError(f"{sql}: {errors}")
        return [json.loads(line) for line in output.splitlines()]

    def peer(self) -> DeltaTable:
        return DeltaTable(self.path, storage_options=self.store)

    def write(self, rows: Rows, **options: Any) -> None:
        write_deltalake(self.path, arrow(rows), storage_options=self.store, **options)

    def read(self, condition: str = "true") -> Rows:
        """The rows that pass a condition, on which both readers must agree."""
        ours = as_rows(self.run(f"SELECT * FROM {self.name} WHERE {condition}"))
        query = QueryBuilder().register("t", self.peer()).execute(f"SELECT * FROM t WHERE {condition}")
        theirs = as_rows(pa.table(query.read_all()).to_pylist())
        assert ours == theirs, f"WHERE {condition}\nfatwood: {ours}\ndeltalake: {theirs}"
        return ours


def draw_step(table: Table, model: Rows, chance: random.Random, number: int) -> Step:
    name = table.name
    low = chance.randrange(200)
    span = range(low, low + chance.randrange(1, 40))
    within = f"id BETWEEN {span[0]} AND {span[-1]}"
    note = f"step {number}"
    drawn: Rows = {id: (chance.choice([note, None]), chance.choice(PARTS)) for id in chance.sample(range(240), 12)}
    new = {id: row for id, row in drawn.items() if id not in model} | {1000 + number: (note, "north")}

    def merge(deletes: bool) -> object:
        merger = table.peer().merge(arrow(drawn), "t.id = s.id", source_alias="s", target_alias="t")
        if deletes:
            merger = merger.when_matched_delete("s.note IS NULL").when_not_matched_by_source_delete(f"t.{within}")
        return merger.when_matched_update_all().when_not_matched_insert_all().execute()

    merge_into = f"MERGE INTO {name} t USING ({values(drawn)}) s ON t.id = s.id"
    upsert = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    deleted = {id for id in model if (drawn[id][0] is None if id in drawn else id in span)}
    northern: Rows = {id: (note, "north") for id in new}
    steps = [
        Step(f"INSERT INTO {name} {values(new)}", lambda: table.write(new, mode="append"), model | new),
        Step(
            f"DELETE FROM {name} WHERE {within}",
            lambda: table.peer().delete(within),
            {id: row for id, row in model.items() if id not in span},
        ),
        Step(
            f"UPDATE {name} SET note = '{note}', part = 'north' WHERE {within} AND note IS NOT NULL",
            lambda: table.peer().update(
                {"note": f"'{note}'", "part": "'north'"}, predicate=f"{within} AND note IS NOT NULL"
            ),
            {id: (note, "north") if id in span and row[0] else row for id, row in model.items()},
        ),
        Step(f"{merge_into} {upsert}", lambda: merge(False), model | drawn),
        Step(
            f"{merge_into} WHEN MATCHED AND s.note IS NULL THEN DELETE {upsert} "
            f"WHEN NOT MATCHED BY SOURCE AND {within} THEN DELETE",
            lambda: merge(True),
            {id: row for id, row in (model | drawn).items() if id not in deleted},
        ),
        Step(
            f"INSERT INTO {name} REPLACE WHERE part = 'north' {values(northern)}",
            lambda: table.write(northern, mode="overwrite", predicate="part = 'north'"),
            {id: row for id, row in model.items() if row[1] != "north"} | northern,
        ),
        Step(f"INSERT OVERWRITE {name} {values(drawn)}", lambda: table.write(drawn, mode="overwrite"), drawn),
        Step(f"OPTIMIZE {name}", lambda: table.peer().optimize.compact(), model),
        Step(
            f"SET vacuum_retention_check = off; VACUUM {name} RETAIN 0 HOURS",
            lambda: table.peer().create_checkpoint(),
            model,
        ),
    ]
    return chance.choices(steps, weights=[4, 2, 3, 3, 3, 1, 0.5, 1, 1])[0]


def take_turns(table: Table, chance: random.Random, steps: int) -> Rows:
    model: Rows = {}
    seconds = 0.2
    for number in range(steps):
        step = draw_step(table, model, chance, number)
        turn = chance.choices(["fatwood", "deltalake", "killed"], weights=[2, 2, 1])[0]
        allowed = [step.after]
        if turn == "deltalake":
            step.by_peer()
        elif turn == "fatwood":
            started = time.monotonic()
            table.run(step.sql)
            seconds = time.monotonic() - started
        else:
            process = table.start(step.sql)
            time.sleep(chance.uniform(0.3, 1.1) * seconds)
            process.kill()
            process.communicate()
            allowed.append(model)

        model = table.read()
        assert model in allowed, f"step {number} by {turn}: {step.sql}\nread: {model}\nmodel: {step.after}"
        low = chance.randrange(240)
        passing = {id: row for id, row in model.items() if id >= low and row[1] == PARTS[1]}
        assert table.read(f"id >= {low} AND part = '{PARTS[1]}'") == passing, f"step {number}: {step.sql}"
    return model


def write_at_once(table: Table, model: Rows) -> None:
    """Our appends never conflict. Any other change either counts, or says that it has met a conflict."""
    counter = -1
    table.write({counter: ("", "counter")}, mode="append")

    def attempt(number: int) -> bool:
        try:
            if number % 4 == 0:
                table.run(f"INSERT INTO {table.name} {values({5000 + number: ('appended', 'north')})}")
            elif number % 4 == 1:
                table.write({5000 + number: ("appended", "north")}, mode="append")
            elif number % 4 == 2:
                table.run(f"UPDATE {table.name} SET note = note || '+' WHERE part = 'counter'")
            else:
                table.peer().update({"note": "note || '+'"}, predicate="part = 'counter'")
        except (RuntimeError, DeltaError) as error:
            assert number % 4 != 0 and any(words in str(error) for words in CONFLICTS), error
            return False
        return True

    with ThreadPoolExecutor(6) as writers:
        succeeded = [number for number, has in enumerate(writers.map(attempt, range(24))) if has]
    updates = sum(number % 4 >= 2 for number in succeeded)
    appended: Rows = {5000 + number: ("appended", "north") for number in succeeded if number % 4 < 2}
    assert updates > 0
    assert table.read() == model | appended | {counter: ("+" * updates, "counter")}
    print(f"of 12 updates at once, {12 - updates} met a conflict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fatwood")
    parser.add_argument("--place", help="the folder or the bucket in which the table is made")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = Table(options.fatwood, f"{options.place or scratch}/model-{options.seed}")
        table.run(f"CREATE TABLE {table.name} (id BIGINT, note STRING, part STRING) PARTITIONED BY (part)")
        write_at_once(table, take_turns(table, random.Random(options.seed), options.steps))
        print(f"{table.path}: both read the model's rows up to version {table.peer().version()}")


if __name__ == "__main__":
    main()
