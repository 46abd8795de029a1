"""Files in, tables and arrays out.

A table is read in two steps that know little of each other. `sources` picks the reader that finds
the columns, and those keep what they were given: a column its type, and a cell of text its
spelling. `cells`, `numbers` and `times` then say what a column of text means. Whatever a
reader skips or assumes goes into the table's notes, and what it cannot settle is an
`InputError` that names the line. `images`, `descriptors` and `embeddings` turn pictures and
documents into rows of numbers.
"""
