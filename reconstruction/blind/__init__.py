"""Methods that learn an unknown linear system by regression: LRCS and CLR."""
