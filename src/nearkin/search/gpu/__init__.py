"""The engine for an NVIDIA GPU. Importing it needs the `gpu` extra.

The `driver` takes the queries through each segment's rows, which `gpu_memory` keeps on the GPU or
brings there a block at a time. The `engine` proposes pairs with its `screens`, `measuring` gives
them the metric's one formula, and the `collector` orders them by (distance, id).
"""
