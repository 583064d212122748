"""The centred, scaled, weighted matrix, which is never materialised."""
