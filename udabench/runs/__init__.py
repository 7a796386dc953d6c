"""Stage 4: planning runs, and carrying out those that have no record yet."""
