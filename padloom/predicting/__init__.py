"""From a dataset's labels to a model's options, and from its outputs back to named predictions."""
