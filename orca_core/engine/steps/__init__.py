"""How each kind of node is brought up to date, given its inputs."""
