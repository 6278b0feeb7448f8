"""Many watches in one process: their file, their fair share of the processor, and their threads."""
