"""`corr`, `corr_test` and `corr_pairs`: gaps, ranks, rectangles and selected pairs."""
