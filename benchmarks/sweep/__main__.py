import sys

from benchmarks.sweep import sweep

for row in sweep(*map(int, sys.argv[1:])):
    print(*row, sep=" | ")
