"""The SubDP equations, the stages for `datasets.map`, quality metrics, refinement and machine translation."""
