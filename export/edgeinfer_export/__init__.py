"""Training, rendering, evaluating and the demo: what runs on a workstation, not beside the printer."""
