"""StableHLO, with its relatives mhlo and chlo."""
