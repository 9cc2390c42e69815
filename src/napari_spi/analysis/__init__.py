"""What a finished picture says about the sample."""
