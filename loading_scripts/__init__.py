"""Loading scripts: files in, typed Arrow rows out. One module per format."""
