"""The run directory: schema, reader, writer and export formats."""
