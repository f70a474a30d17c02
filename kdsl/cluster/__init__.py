"""Dask: the connection, and rows that workers hold."""
