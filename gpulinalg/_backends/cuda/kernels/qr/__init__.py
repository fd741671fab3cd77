"""Householder QR: of whole small matrices, of panels, and the steps around the vendor's."""
