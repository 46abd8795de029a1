"""Files in, frames and arrays out.

A table is read in two steps that know little of each other. `sources` picks the reader that finds
the cells (`delimited`, `sheets`, `typed`, `folders`), and those keep them as text, so that labels
keep their spelling. `cells` and `times` say what a column of text means. Whatever a reader skips or
assumes goes into the table's notes, and what it cannot settle is an `InputError` that names the
line. `images`, `descriptors` and `embeddings` turn pictures and documents into rows of numbers.
"""
