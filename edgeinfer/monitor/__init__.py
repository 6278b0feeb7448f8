"""From frames to decisions: the picture check, the alarm, teaching, history and the watch loop."""
