"""`edgeinfer bench`: the kernels and the shipped models, each timed beside a peer in the same run."""
