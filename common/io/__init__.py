"""Read arrays, tables and images from files, and write images."""
