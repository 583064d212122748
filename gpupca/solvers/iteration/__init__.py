"""A few leading components, by iteration."""
