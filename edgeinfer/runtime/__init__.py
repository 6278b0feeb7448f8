"""The model file, its stages and the back ends that run them."""
