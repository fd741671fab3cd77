"""Foreign device arrays with no foreign library."""


class Interface:
    """A device array known only by its CUDA array interface, with any of its entries changed."""

    def __init__(self, array, offset=0, **changes):
        self.array = array
        self.__cuda_array_interface__ = {
            **array.__cuda_array_interface__,
            "data": (array.ptr + offset, False),
            **changes,
        }
