"""The types that the other packages pass around: traces, readings, measurements and pictures."""
