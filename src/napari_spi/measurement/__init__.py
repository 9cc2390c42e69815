"""The data types, and the steps from raw readings to signals."""
