"""Holds fatwood to the examples in the docs of Spark's functions, which come with `pyspark`.

Spark's answers are kept in the folder, so Spark starts only when that lacks some. A case is an example's number.
"""

import re
import sys

from conformance import ledger
from conformance.engines import Fatwood, Machine, Spark
from conformance.ledger import Outcome
from conformance.results import compare

# Their answers depend on chance, the moment, the machine or the order of a set.
UNREPEATABLE = re.compile(
    r"\b(rand\w*|uniform|uuid|shuffle|now|curdate|current_\w+|localtime\w*|user|session_user|version|collect_set"
    r"|input_file_\w+|\w*reflect|java_method)\b|unix_timestamp\(\)|aes_encrypt\((?!.*(ECB|unhex))",
    re.IGNORECASE,
)


def examples_of(spark: Spark, function: str) -> list[str]:
    docs = "\n".join(spark.texts(f"DESCRIBE FUNCTION EXTENDED `{function}`"))
    statements = [" ".join(map(str.strip, text.splitlines())) for text in re.findall(r"(?ms)^ *> (.+?); *$", docs)]
    return [sql for sql in statements if sql.upper().startswith(("SELECT", "WITH")) and not UNREPEATABLE.search(sql)]


def main() -> int:
    options = ledger.arguments(__doc__, "the folder in which Spark's answers are kept")
    spark, fatwood = Spark(options.folder / "examples.jsonl"), Fatwood(options.answers)
    fatwood.open(Machine(), {"double_quotes": "text"}, [])
    outcomes = []
    for function in spark.texts("SHOW SYSTEM FUNCTIONS"):
        for number, sql in enumerate(examples_of(spark, function) if re.search(options.only, function) else []):
            ours, theirs = fatwood.ask(sql), spark.ask(sql)
            detail = f"{sql}\n  fatwood: {ours}\n  Spark: {theirs}"
            outcomes.append(Outcome(function, str(number), compare(ours, theirs), detail))
    return ledger.settle("examples", outcomes, options)


if __name__ == "__main__":
    sys.exit(main())
