"""From labelled faces to a calibrated model."""
