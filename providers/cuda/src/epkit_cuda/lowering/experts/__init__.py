"""MoE and QMoE: routing, two projections of the chosen experts, and the sum of their outputs."""
