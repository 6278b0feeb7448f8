"""A print renderer. Everything extruded is a chain of beads, so faults and healthy parts share one look."""
