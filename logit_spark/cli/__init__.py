"""The `logit-spark` command line: its commands, their flags, and the gate that promotes a model."""
