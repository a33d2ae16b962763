"""The file formats of images, sounds and clips."""
