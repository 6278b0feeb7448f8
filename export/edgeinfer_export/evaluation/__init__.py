"""Measuring a detector on stills and on whole prints, and the HTML report."""
