"""The search for the fastest recipe within a loss, and its confirmation on other inputs."""
