"""One function for each command. The command line and the pages import nothing else."""
