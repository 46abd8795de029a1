"""Engines that may miss neighbours: `ivf` (clusters) and `lsh` (hashes).

Each has one dial for its effort, which `calibration` sets against exact answers.
"""
