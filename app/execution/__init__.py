"""Run work in this process, in a child process or on a Dask cluster."""
