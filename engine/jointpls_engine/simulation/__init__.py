"""Simulated data with the truth. `papers` sets the two generators to the published designs."""

from jointpls_engine.simulation.generators import (
    BlockDesign,
    SimulatedBlock,
    SimulatedCohort,
    simulate,
    simulate_cohort,
)

__all__ = ["BlockDesign", "SimulatedBlock", "SimulatedCohort", "simulate", "simulate_cohort"]
