"""Images as instruments save them. Each is read by its own axes, depth and pixel size, or refused with the cause."""
