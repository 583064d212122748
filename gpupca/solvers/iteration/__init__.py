"""One iteration, block Lanczos, for the leading components of data or of a formed Gram."""
