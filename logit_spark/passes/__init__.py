"""What each pass computes from the blocks of one partition. Runs on executors, and on the driver for the pilot."""
