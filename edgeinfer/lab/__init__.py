"""Lab devices: one result for each image, with its pictures, a ledger and a CSV."""
