"""One module for each operator, named as in workloads.toml, that defines `OPERATOR`."""
