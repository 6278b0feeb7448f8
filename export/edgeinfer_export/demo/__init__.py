"""A whole rig on loopback: a real OctoPrint with its virtual printer, a broker and a camera. Tests use it too."""
