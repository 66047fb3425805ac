"""The summary, the report and the plots of a model."""
