"""From a dataset and a model's name to a trainer, and from there to a saved model with its recipe."""
