"""One reader for each file format. Each checks the limits against the header, before any pixel."""
