"""What all parts of a load share: options, counts, the report, and helpers for Arrow. It knows no format."""
