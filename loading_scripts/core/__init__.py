"""The base builder, its cache and its report. It knows no format."""
