"""Simulated data with the truth. `papers` sets two of the generators to the published designs."""

from jointpls_engine.simulation.generators import (
    BlockDesign,
    SimulatedBlock,
    SimulatedCohort,
    simulate,
    simulate_cohort,
)
from jointpls_engine.simulation.multiblock import SimulatedAssay, SimulatedStudy, simulate_blocks

__all__ = [
    "BlockDesign",
    "SimulatedAssay",
    "SimulatedBlock",
    "SimulatedCohort",
    "SimulatedStudy",
    "simulate",
    "simulate_blocks",
    "simulate_cohort",
]
