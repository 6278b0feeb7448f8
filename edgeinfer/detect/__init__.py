"""From a frame to a verdict: the picture check, scores, the baseline and the alarm. Time is passed in."""
