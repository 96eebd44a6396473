"""Stage 3: where shapes touch the grounds and each other.

A routine for one kind of pair puts `Touch`es at the start of `work.touches`, and returns how many. `contacts` then
keeps those within the pair's margin.
"""
