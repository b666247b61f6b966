"""DataFrame to DataFrame: from the rows of a log to users' paths and their features."""
