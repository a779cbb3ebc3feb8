"""What some bytes are, where no header says: ids of which width, or something else."""
