"""Expressions in DuckDB's SQL that draw made-up values from a row's number `i`. Each seed gives other values."""


def drawn(seed: int, values: int) -> str:
    """An `INT` from 0 up to, and without, `values`."""
    return f"(hash(i, {seed}) % {values})::INT"


def skewed(seed: int, values: int) -> str:
    """A number below `values`, of which the small ones are far more common, as the ranks of popular things are."""
    return f"(floor(pow({values + 1}, {drawn(seed, 10**9)} / 1e9)) - 1)::INT"


def among(seed: int, *texts: str) -> str:
    """One of `texts`, with the first ones more common."""
    return f"{list(texts)}[{skewed(seed, len(texts))} + 1]"


def word(number: str) -> str:
    """A word of 4 to 11 letters, which is the same for the same `number`."""
    digits = f"left(md5(({number})::VARCHAR), (4 + ({number}) % 8)::INT)"
    return f"translate({digits}, '0123456789', 'oirtnslmuh')"


def phrase(seed: int, words: int) -> str:
    """So many words, from a vocabulary in which some are far more common."""
    return " || ' ' || ".join(word(skewed(1000 * seed + place, 20_000)) for place in range(words))


def page_url(page: str) -> str:
    """A web address of about 90 characters, which is the same for the same number of a `page`."""
    site = word(f"hash({page}, 1) % 2000")
    section = word(f"hash({page}, 2) % 300")
    source = word(f"hash({page}, 3) % 40")
    return (
        f"'https://www.' || {site} || '.com/' || {section} || '/' || {word(page)} || '/' || {page}"
        f" || '.html?utm_source=' || {source} || '&session=' || left(md5({page}::VARCHAR), 12)"
    )


def url(seed: int, pages: int) -> str:
    """The address of one of so many `pages`."""
    return page_url(drawn(seed, pages))
