"""The engine: flat model tables, the layout of the state, and the Warp kernels that step it. No torch."""
