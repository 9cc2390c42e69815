"""From raw readings to signals: cutting traces, the rig model, layouts and the verdict."""
