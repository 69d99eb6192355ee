"""Read: where images are, and their bytes. It knows nothing of JPEG or of labels."""
