"""One file for each outside convention, over the formulas that they share."""
