"""GrInAdapt: a segmenter learns a new device from several unlabelled views of each eye."""
