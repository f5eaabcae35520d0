"""Jobs that hang and jobs that only look as if they did, for the tests and the benchmark."""
