"""The default route: a Gram matrix, in as many steps as the contract needs."""
