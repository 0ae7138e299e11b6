"""Build, flash, check and measure candidates on boards."""
