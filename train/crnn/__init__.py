"""The CRNN of Kim et al. (2018), a reference for the tagger."""
