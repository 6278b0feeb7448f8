"""Where events go. Each sink has a bounded queue of its own, so whatever happens to one, the others go on."""
