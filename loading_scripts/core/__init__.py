"""What all loading scripts share: the base builder, files, readers, labels and the cache key."""
