"""LU factorisation: of whole small matrices, of panels, and the permutation after the vendor's."""
