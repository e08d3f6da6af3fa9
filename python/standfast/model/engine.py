"""What standfast asks of something that runs a Stan program."""

from typing import Protocol

from standfast.arrays import Matrix, Vector


class Engine(Protocol):
    """One program with its data. A row of `points` is a point in unconstrained space."""

    name: str
    size: int
    parameter_names: tuple[str, ...]
    names: tuple[str, ...]

    def log_density(self, points: Matrix) -> Vector:
        """Return log p with its Jacobian, up to a constant; minus infinity where Stan rejects."""

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        """Return the log densities and their gradients, which are NaN where Stan rejects."""

    def constrain(self, points: Matrix, derived: bool, seed: int) -> Matrix:
        """Return the values of `parameter_names`, or of all `names`; NaN where Stan rejects."""

    def unconstrain(self, parameters: Matrix) -> Matrix:
        """Invert `constrain`. Raise InputError for values outside their constraints."""

    def rejection(self, point: Vector) -> str:
        """Return Stan's own words for why it rejects a point."""
