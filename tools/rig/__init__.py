"""What the benchmark and the tests share: child processes with or without cugate, GPU workers, and a browser."""
