"""Stage 3: suites, and the tasks that they make of features."""
