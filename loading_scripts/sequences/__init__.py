"""What `vectors` reads: paired files of Python literals."""
