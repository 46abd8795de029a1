"""One query at a time, as a service asks.

The `server` counts such calls, and has engines built ahead of them, never during one. A
`short_path` then takes a query through each segment's `stage` in a single compiled call, and leaves
anything unusual to the driver.
"""
