"""A running watch: its spec, its frame loop and its handle."""
