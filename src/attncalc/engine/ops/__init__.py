"""The operations that steps are made of. `present/ops/` has an entry for each."""
