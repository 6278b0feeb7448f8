"""What the lab classifiers share: data, splits, measures, export and report sections."""
