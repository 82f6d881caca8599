"""What solvers and agents share: `learn`, its limits and records, and checkpoints."""
