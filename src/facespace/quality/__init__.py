"""Whether a photo of a face is fit to be used."""
