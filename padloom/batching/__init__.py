"""From rows to the batches of a training loop: loaders, samplers, lanes and packing."""
