"""Reading the text files that come with models and data sets."""
