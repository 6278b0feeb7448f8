"""Feature maps of ResNet-18, chosen by a genetic search, under a linear SVM."""
