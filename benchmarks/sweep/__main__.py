import sys

from benchmarks.sweep import sweep

for row in sweep(*sys.argv[1:]):
    print(*row, sep=" | ")
