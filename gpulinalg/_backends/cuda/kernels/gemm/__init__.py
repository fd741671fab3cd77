"""Products that are tall and skinny, small, or in long batches."""
