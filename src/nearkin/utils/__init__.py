"""The bottom layer: what every other package needs, and nothing about neighbours."""
