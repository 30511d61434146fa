"""Recipes that bring weights into the kernels' layouts: `fill(machine, array, *arguments)`.

A stored plan names them, and runs them at every start, so they import nothing of the lowering.
Several run at once, on different threads.
"""
