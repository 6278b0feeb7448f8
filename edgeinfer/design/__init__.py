"""What a job's G-code says should be on the bed, and where the camera would see it."""
