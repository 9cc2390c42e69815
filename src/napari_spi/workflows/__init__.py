"""Jobs that combine the other packages."""
