"""Stage 2: one HDF5 file of features a domain, extracted or imported."""
