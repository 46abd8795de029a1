"""A whole search for one query in one call, on arrays that were bound beforehand.

These run the same kernels as a batch does, with the glue between them compiled too. Each gives up,
and returns FAILED, wherever a batch would need more room or a special step.
"""
