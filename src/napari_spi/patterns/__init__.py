"""What was shown: pattern families, their orders, Bayer coding and the forward operator."""
