"""A convolution takes in the ops around it: pads, crops, biases, factors and activations."""
