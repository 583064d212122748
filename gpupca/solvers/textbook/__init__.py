"""The textbook methods, each wholly in one precision, to show the breakdown."""
