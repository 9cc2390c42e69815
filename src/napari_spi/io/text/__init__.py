"""Text tables: finding the numbers, then telling what they stand for."""
