"""Image reconstruction from buckets: methods, models, training and metrics."""
