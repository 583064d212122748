"""Matrices that are read in blocks and never whole: HDF5, Zarr, netCDF, Arrow data sets."""
