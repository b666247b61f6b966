"""The steps of a job. Only they read and write; `runner` chains and publishes them."""
