"""nearkin beside its peers. Run `make bench`; docs/benchmarks.md gives the method."""
