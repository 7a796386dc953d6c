"""Speed, side by side with the peers. `python -m benchmarks --help` lists the parts."""
