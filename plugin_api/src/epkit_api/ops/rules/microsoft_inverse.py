"""The inverses of matrices."""

from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.rules.linear_algebra import square_matrices

define_contrib("Inverse", inputs="X")(square_matrices)
