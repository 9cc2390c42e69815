"""Real devices. Each imports its vendor's library only when it is opened."""
