"""The training loop, and what it needs: CUDA graphs, ranks, teachers and the transfer of networks."""
