import matplotlib
from hypothesis import HealthCheck, settings

# No deadline, because a first call compiles.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

matplotlib.use("agg")

# These need an extra, and have no examples to run.
collect_ignore_glob = [
    "src/nearkin/*/gpu/*",
    "src/nearkin/search/gpu_memory.py",
    "src/nearkin/*cluster*",
]
