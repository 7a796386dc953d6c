"""A backbone that trains, with the images that feed it and the checkpoints that it resumes from."""
