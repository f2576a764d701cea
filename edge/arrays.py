"""Names for NumPy arrays in annotations. Importing them does not import NumPy."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
    Floats = NDArray[np.float32]
else:
    Array = Floats = object
