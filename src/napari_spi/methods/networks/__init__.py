"""Parts that the neural methods share. Only `options` can be imported without loading torch."""
