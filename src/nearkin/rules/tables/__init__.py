"""Tables with categories: their `schema`, a `vocabulary` of ids, and `imputation`."""
