"""One file for each kind of input. Nothing above this package asks the kind."""
