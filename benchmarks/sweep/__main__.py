import sys

from benchmarks.sweep import sweep

for row in sweep(*map(int, sys.argv[1:3]), only_searches="searches" in sys.argv):
    print(*row, sep=" | ")
