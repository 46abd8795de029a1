"""From a table to a matrix, for a study or for any other command.

`roles` and `column_types` decide what each column is, and `extract` reads its values. A `config`
says how those become vectors, and the `pipeline` fits the `steps` that it asks for. `alignment`
gives new rows the columns that the old ones had.
"""
