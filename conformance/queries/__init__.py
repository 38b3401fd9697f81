"""The query fuzzer.

`tables` makes data with awkward values. `generator` makes queries over it, in Spark's dialect and in DuckDB's, out of
the expressions in `forms` and the kinds of query in `shortcuts`. `trial` runs a query and judges the answers, and
`choices` shrinks one that fails.
"""
