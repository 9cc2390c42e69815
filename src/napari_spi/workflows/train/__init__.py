"""Training. Each module here besides `base` defines one `TRAINER`, named like the module."""
