"""A seed stands for one set of tables, one machine and 50 queries."""

import argparse
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from conformance.queries.choices import Choices
from conformance.queries.generator import Generator
from conformance.queries.report import Shrinker
from conformance.queries.tables import make_tables
from conformance.queries.trial import AGREED, FAULT, Case, Engines, Finding, random_machine, random_settings

QUERIES_OF_A_SEED = 50


@dataclass
class Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    operators: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    reports: list[str] = field(default_factory=list)


@cache
def engines_of_this_process(program: Path) -> Engines:
    return Engines(program)


def run_seed(options: argparse.Namespace, seed: int) -> Tally:
    engines, source, tally = engines_of_this_process(options.answers), random.Random(seed), Tally()
    tables, machine = make_tables(source), random_machine(source)
    engines.load(tables, machine)
    for number in range(QUERIES_OF_A_SEED):
        choices, is_for_spark = Choices(source), source.random() < options.spark_share
        generator = Generator(choices, tables, is_for_spark)
        query = generator.statement()
        case = Case(query, generator.may_fail, is_for_spark, random_settings(source))
        finding = engines.judge(case)
        script = f"{query.sql.spark};\n{finding.answers}"
        is_reported = finding.outcome == FAULT or (options.verbose and finding.answers)
        if finding.outcome == FAULT and not tally.outcomes[FAULT]:
            script, of_smallest = Shrinker(engines, tables, machine, case, finding.symptom).report(choices.made)
            engines.load(tables, machine)
            if finding.is_undecided and of_smallest.outcome.startswith(AGREED):
                finding = Finding("agreed with Spark once shrunk")

        tally.outcomes[finding.outcome] += 1
        if finding.outcome.startswith(AGREED):
            tally.operators |= generator.operators
            tally.functions |= set(re.findall(r"\b(?!a\d)([a-z][a-z_\d]+)\(", query.sql.spark))
        if is_reported:
            tally.reports.append(f"-- Seed {seed}, query {number}: {finding.outcome} {finding.symptom}\n{script}\n")
    return tally
