"""What a file does not say: where its `header`, `records` and `totals` are, and what its `times`
mean."""
