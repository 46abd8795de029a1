"""Files in, tables and arrays out.

A table is read in two steps that know little of each other. `sources` picks one of the `formats`,
which keeps what it was given: a column its type, and a cell of text its spelling. `cells` and
`numbers` then say what a column of text means. Whatever a reader skips or assumes goes into the
table's notes, and what it cannot settle is an `InputError` that names the line.
"""
