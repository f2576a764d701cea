"""Files in: finding them, decoding them, and running a model over one. They need FFmpeg."""
