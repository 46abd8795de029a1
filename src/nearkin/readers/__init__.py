"""Files in, frames and arrays out.

A table is read in two steps that know little of each other. `delimited` finds the cells and keeps
them as text, so that labels keep their spelling. `cells` says what a column of text means. Whatever
a reader skips or assumes goes into the table's notes, and what it cannot settle is an `InputError`
that names the line.
"""
