"""Dask arrays and DataFrames."""
